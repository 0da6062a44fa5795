"""Writes the routing benchmark's results into its page, with plots."""

import math
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path

from report import Report, Row, markdown_table, target_row, write_csv
from routing_cases import FLEETS, Outcome

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "benchmarks"
MARKER = "<!-- `./run bench routing --write-docs` writes the rest of this page. -->"
GOODPUT_TABLE = "goodput in requests a second, fleet {}"
LATENCY_TABLE = "at 80% of the best baseline's goodput"

COLOURS = dict(zip(FLEETS, ("#0072b2", "#009e73", "#d55e00", "#cc79a7"), strict=True))
LEFT, RIGHT, TOP, ROW_HEIGHT = 150, 690, 64, 28
TICKS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 5, 10)


def _text(x: float, y: float, text: str, anchor: str = "start", fill: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{fill}">{escape(text)}</text>'


def plot(title: str, outcomes: Sequence[Outcome], ratio_of: Callable[[Outcome], float], target: float) -> str:
    """A row for each workload and a dot for each fleet, on a logarithmic axis."""
    ratios = [min(max(ratio_of(outcome), TICKS[0]), TICKS[-1]) for outcome in outcomes]
    low, high = min(*ratios, 0.9) / 1.05, max(*ratios, 1.25) * 1.05
    workloads = list(dict.fromkeys(outcome.case.workload for outcome in outcomes))
    bottom = TOP + ROW_HEIGHT * len(workloads)

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low) / math.log(high / low)

    def rule(ratio: float, style: str) -> str:
        return f'<path d="M{x_of(ratio):.0f} {TOP}V{bottom}" {style}/>'

    parts = ['<rect width="100%" height="100%" fill="#fff"/>', _text(10, 22, title)]
    for place, (fleet, colour) in enumerate(COLOURS.items()):
        parts.append(_text(LEFT + 90 * place, 48, f"● fleet {fleet}", fill=colour))
    for tick in (tick for tick in TICKS if low <= tick <= high):
        parts += [rule(tick, f'stroke="{"#222" if tick == 1 else "#ddd"}"')]
        parts += [_text(x_of(tick), bottom + 18, f"{tick:g}", "middle")]
    parts += [
        rule(target, 'stroke="#b00" stroke-dasharray="4"'),
        _text(RIGHT, 48, f"- - target {target}", "end", "#b00"),
    ]
    for row, workload in enumerate(workloads):
        parts.append(_text(LEFT - 10, TOP + ROW_HEIGHT * row + 18, workload, "end"))
        parts.append(f'<path d="M{LEFT} {TOP + ROW_HEIGHT * (row + 1)}H{RIGHT}" stroke="#eee"/>')
    for outcome, ratio in zip(outcomes, ratios, strict=True):
        case = outcome.case
        y = TOP + ROW_HEIGHT * workloads.index(case.workload) + 6 + 5 * list(FLEETS).index(case.fleet)
        parts.append(f'<circle cx="{x_of(ratio):.1f}" cy="{y}" r="4" fill="{COLOURS[case.fleet]}"/>')
    size = f'width="{RIGHT + 30}" height="{bottom + 30}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def losses(outcomes: Sequence[Outcome]) -> list[Row]:
    return [
        {
            "workload": outcome.case.workload,
            "fleet": outcome.case.fleet,
            "best_baseline": outcome.best,
            "goodput_ratio": outcome.lead_over(outcome.best),
            "p99_ratio": outcome.p99_ratio,
        }
        for outcome in outcomes
        if outcome.lead_over(outcome.best) < 1 or outcome.p99_ratio > 1.15
    ]


def write(report: Report, outcomes: Sequence[Outcome], folder: Path = FOLDER) -> None:
    first = outcomes[0].case
    sections = ["## Results", f"From {len(outcomes)} cases with seed {first.seed}{', quick' if first.quick else ''}."]
    sections.append(markdown_table([target_row(target) for target in report.targets]))
    plots: list[tuple[str, str, Callable[[Outcome], float], float]] = [
        ("goodput", "Goodput of auto over the best baseline's: higher is better", lambda o: o.lead_over(o.best), 0.97),
        ("p99", "p99 TTFT of auto over the best baseline's: lower is better", lambda o: o.p99_ratio, 1.15),
    ]
    for name, title, ratio_of, target in plots:
        (folder / f"routing-{name}.svg").write_text(plot(title, outcomes, ratio_of, target), encoding="utf-8")
        sections.append(f"![{title}](routing-{name}.svg)")
    tables = {"losses: less goodput, or a p99 over 1.15x": losses(outcomes), **report.tables}
    goodputs = [{"fleet": fleet, **row} for fleet in FLEETS for row in tables.pop(GOODPUT_TABLE.format(fleet))]
    write_csv(folder / "routing-goodput.csv", goodputs)
    write_csv(folder / "routing-latency.csv", tables.pop(LATENCY_TABLE))
    sections.append(
        "CSV files have every case's [goodput](routing-goodput.csv) and [hits and p99](routing-latency.csv)."
    )
    for name, rows in tables.items():
        if rows:
            sections += [f"### {name[0].upper()}{name[1:]}", markdown_table(rows)]
    page = folder / "routing.md"
    method = page.read_text(encoding="utf-8").partition(MARKER)[0]
    page.write_text(method + "\n\n".join([MARKER, *sections]) + "\n", encoding="utf-8")
