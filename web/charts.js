/* global Chart */

import { byId } from "./dom.js";
import { compact, duration, percent, ratio } from "./format.js";

/** @typedef {{label: string, color: string, dash?: number[], value: (step: Step) => Maybe}} Series */
/** @typedef {{id: string, format: (value: number) => string, max?: number, series: Series[]}} Plot */

/** @type {Plot[]} */
const plots = [
  {
    id: "hit-chart",
    format: (share) => percent(share, 0),
    max: 1,
    series: [
      { label: "Delivered, measured", color: "measured", value: ({ measured: m }) => ratio(m.cached_tokens, m.checked_tokens) },
      { label: "Available, estimated", color: "estimated", dash: [7, 4], value: ({ estimated: e }) => ratio(e.available_tokens, e.prompt_tokens) },
      {
        label: "Random, estimated",
        color: "estimated",
        dash: [2, 3],
        // Sampled requests are weighted, so a short step can come to more than the whole.
        value: ({ estimated: e }) => ratio(Math.min(e.random_cached_tokens, e.prompt_tokens), e.prompt_tokens),
      },
    ],
  },
  {
    id: "latency-chart",
    format: duration,
    series: [{ label: "Mean", color: "measured", value: ({ measured: { time_to_first_token: t } }) => ratio(t.sum_seconds, t.count) }],
  },
  {
    id: "traffic-chart",
    format: compact,
    series: [{ label: "Served", color: "measured", value: (step) => ratio(step.measured.requests, step.duration_seconds) }],
  },
];

/** @param {string} name */
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @type {Step[]} */
let shown = [];

/** @type {import("chart.js").Plugin<"line">} */
const policyMarks = {
  id: "policy-marks",
  afterDatasetsDraw({ ctx, chartArea, data, scales }) {
    ctx.save();
    ctx.fillStyle = color("muted");
    ctx.font = `12px ${Chart.defaults.font.family}`;
    shown.slice(0, data.labels?.length ?? 0).forEach((step, index) => {
      const policies = step.policies.join(", ");
      if (index === 0 || policies === shown[index - 1].policies.join(", ")) return;
      const x = scales.x.getPixelForValue(index - 1);
      ctx.fillRect(x, chartArea.top, 1, chartArea.height);
      ctx.fillText(`→ ${policies}`, x + 5, chartArea.bottom - 8);
    });
    ctx.restore();
  },
};

/** @param {Plot} plot @returns {import("chart.js").ChartOptions<"line">} */
function options({ format, max, series }) {
  const text = color("muted");
  return {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    plugins: {
      legend: { display: series.length > 1, position: "bottom", labels: { color: text, boxHeight: 0, boxWidth: 24 } },
      tooltip: { callbacks: { label: ({ dataset, parsed }) => `${dataset.label}: ${format(parsed.y)}` } },
    },
    scales: {
      x: { grid: { display: false, drawBorder: false }, ticks: { color: text, maxTicksLimit: 4, maxRotation: 0, autoSkipPadding: 28 } },
      y: {
        min: 0,
        max,
        grid: { color: color("line"), drawBorder: false },
        ticks: { color: text, maxTicksLimit: 6, callback: (value) => format(Number(value)) },
      },
    },
  };
}

/** @param {Series} series @returns {import("chart.js").ChartDataset<"line", Maybe[]>} */
function dataset({ label, color: name, dash, value }) {
  const data = shown.map(value);
  const isAlone = (/** @type {number} */ index) => (data[index - 1] ?? data[index + 1] ?? null) === null;
  return {
    label,
    data,
    borderColor: color(name),
    backgroundColor: `${color(name)}1c`,
    borderDash: dash,
    borderWidth: dash ? 1.5 : 2,
    cubicInterpolationMode: "monotone",
    clip: 4,
    fill: !dash,
    pointRadius: data.map((_, index) => (isAlone(index) ? 2 : 0)),
  };
}

/** @type {Map<Plot, import("chart.js").Chart<"line", Maybe[]>>} */
const charts = new Map();

/** @param {Step[]} steps oldest first */
export function drawCharts(steps) {
  shown = steps;
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const labels = steps.map((step) => new Date(Date.now() - 1000 * step.age_seconds).toLocaleTimeString([], { hourCycle: "h23" }));
  for (const plot of plots) {
    const canvas = /** @type {HTMLCanvasElement} */ (byId(plot.id));
    const chart = charts.get(plot) ?? new Chart(canvas, { type: "line", data: { datasets: [] }, plugins: [policyMarks] });
    charts.set(plot, chart);
    const datasets = plot.series.map(dataset);
    // Chart.js ties what the reader has hidden to the old objects.
    chart.data = { labels, datasets: datasets.map((each, index) => Object.assign(chart.data.datasets[index] ?? {}, each)) };
    chart.options = options(plot);
    chart.update("none");
    canvas.parentElement?.classList.toggle("idle", !steps.some((step) => step.measured.requests > 0));
  }
}
