#include "lab/sim/html_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/version.hpp"
#include "lab/sim/report_table.hpp"
#include "lab/sim/svg_plot.hpp"

namespace warmroute::sim {
namespace {

constexpr std::string_view style_sheet = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2029; --soft: #5c6675; --line: #e0e4ea;
  --accent: #d9480f }
@media (prefers-color-scheme: dark) {
  :root { --page: #101318; --card: #1a1e26; --ink: #e7eaf0; --soft: #9ba5b4; --line: #303744; --accent: #ff7a3d }
}
* { box-sizing: border-box }
body { max-width: 1180px; margin: auto; padding: 36px 20px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums }
h1 { margin: 10px 0 4px; font-size: 30px; line-height: 1.2 }
h1, dd { overflow-wrap: anywhere }
h3 { margin: 0; font-size: 16px }
p { margin: 0; color: var(--soft) }
header { margin-bottom: 24px }
.brand { color: var(--accent); font-weight: 700 }
.badge { margin-left: 8px; padding: 2px 10px; border: 1px solid var(--soft); border-radius: 12px; font-size: 13px }
main { display: grid; gap: 16px; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)) }
figure, section { margin: 0; padding: 20px; background: var(--card); border: 1px solid var(--line);
  border-radius: 10px; min-width: 0; break-inside: avoid }
.wide { grid-column: 1 / -1; overflow-x: auto }
figcaption { margin-bottom: 14px }
main p { font-size: 13px }
table { width: 100%; margin-bottom: 12px; border-collapse: collapse; white-space: nowrap }
th, td { padding: 7px 10px; border-bottom: 1px solid var(--line); text-align: right }
th { color: var(--soft); font-size: 13px; font-weight: 500 }
tr > :first-child { padding-left: 0; text-align: left }
tr.s0 { font-weight: 700 }
i { display: inline-block; width: 10px; height: 10px; margin-right: 7px; border-radius: 3px; background: var(--series) }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; margin: 8px 0 0; padding: 0; list-style: none; font-size: 12px }
dl { display: grid; grid-template-columns: auto 1fr; gap: 4px 20px; margin: 12px 0 0; font-size: 13px }
dt { color: var(--soft) }
dd { margin: 0 }
svg { display: block; width: 100%; overflow: visible }
text { fill: var(--ink); font-size: 12.5px; dominant-baseline: central }
.tick { fill: var(--soft); font-size: 11.5px }
.end { text-anchor: end }
.middle { text-anchor: middle }
.grid { stroke: var(--line) }
.mark { stroke: var(--ink); stroke-dasharray: 3 3 }
rect { fill: var(--series) }
.range { opacity: .2 }
.value { stroke: var(--series); stroke-width: 2 }
polyline { fill: none; stroke: var(--series); stroke-width: 1.5; stroke-linejoin: round }
polyline.s0, polyline:hover { stroke-width: 3 }
footer { margin-top: 20px; font-size: 13px }
)";

// All but the first show on both backgrounds.
constexpr auto colours =
    std::to_array<std::string_view>({"var(--accent)", "#8a94a3", "#3b82d6", "#2a9d78", "#9468d0", "#c9a227", "#d667a8",
                                     "#35b3c9", "#85a83a", "#a1785c", "#5f66d9", "#52808c"});

std::string series_styles(std::size_t count) {
  std::string out;
  for (std::size_t series = 0; series < count; ++series) {
    out += fmt::format(".s{} {{ --series: {} }}\n", series, colours.at(series % colours.size()));
  }
  return out;
}

std::string table_section(const Report& report) {
  const Table table = tabulate(report);
  std::string out = R"(<section class="wide"><table><tr>)";
  for (const std::string& heading : table.rows.front()) out += fmt::format("<th>{}</th>", html_escaped(heading));
  for (std::size_t index = 1; index < table.rows.size(); ++index) {
    out += fmt::format("</tr>\n<tr class=\"s{}\">", index - 1);
    for (std::string_view swatch = "<i></i>"; const std::string& cell : table.rows[index]) {
      out += fmt::format("<td>{}{}</td>", std::exchange(swatch, ""), html_escaped(cell));
    }
  }
  out += "</tr></table>";
  for (const std::string& note : table.notes) out += fmt::format("<p>{}</p>", html_escaped(note));
  return out + "</section>\n";
}

std::string inputs_section(const Report& report, std::span<const Fact> inputs) {
  std::vector<Fact> facts{
      {"Workload", report.workload},
      {"Load", brief(report.requests_per_second) + " requests/s"},
      {"Replicas", fmt::format("{}, of which {} at half speed", report.replicas, report.slow_replicas)},
      {"SLO", fmt::format("the first token within {}, then {} a token", time_text(report.slo.ttft),
                          time_text(report.slo.per_token))},
      {"Seed", std::to_string(report.seed)}};
  facts.insert(facts.end(), inputs.begin(), inputs.end());
  std::string out = "<section><h3>Inputs</h3><dl>";
  for (const Fact& fact : facts) {
    out += fmt::format("<dt>{}</dt><dd>{}</dd>", html_escaped(fact.name), html_escaped(fact.value));
  }
  return out + "</dl></section>\n";
}

}  // namespace

std::vector<Fact> facts_of(const Study& study, std::span<const std::string> events) {
  const EngineSettings& engine = study.fleet.engine;
  const Scenario& scenario = study.scenario;
  std::vector<Fact> facts{
      {"Cache", fmt::format("{} tokens a replica, in pages of {}", engine.cache_tokens, engine.page_tokens)},
      {"Batch", fmt::format("up to {} requests and {} tokens a step", engine.sequences_max, engine.step_tokens_max)},
      {"Engine seconds",
       fmt::format("step {:g}, token {:g}, attention {:g}, KV read {:g}; speed {:g}", engine.step_seconds,
                   engine.token_seconds, engine.attention_seconds, engine.kv_read_seconds, engine.speed)},
      {"Replies",
       fmt::format("{}, {} usage", scenario.stream ? "streamed" : "plain", scenario.reply_usage ? "with" : "without")},
      {"Engine metrics", scenario.engine_metrics ? "read by the gateway" : "none"},
      {"keep_warm", scenario.keep_warm ? "auto" : "off"},
      {"prefix-hash", fmt::format("{} characters, spilling at {} requests", scenario.policy.prefix_length,
                                  scenario.policy.concurrency_threshold)}};
  if (scenario.limits.in_flight_max > 0) {
    facts.push_back({"Queue", fmt::format("beyond {} requests a replica, for up to {}", scenario.limits.in_flight_max,
                                          time_text(scenario.limits.queue.timeout))});
  }
  if (scenario.session_hints) facts.push_back({"Session hints", "on every request"});
  if (scenario.direct_share > 0) facts.push_back({"Past the gateway", percent(scenario.direct_share) + " of sessions"});
  for (const std::string& event : events) facts.push_back({"Event", event});
  return facts;
}

std::string html_report(const Report& report, std::span<const Fact> inputs) {
  const bool has_peers = std::ranges::any_of(report.policies, &PolicyResult::reimplementation);
  return fmt::format(
      R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{workload}: simulated by warmroute</title>
<style>{style}</style>
<header><span class="brand">warmroute</span><span class="badge">Simulated</span>
<h1>{workload} at {rate} requests/s on {replicas} replica{plural}</h1>
<p>These figures come from a model of the engines, not from real ones.{peers}</p></header>
<main>
{table}{figures}{inputs}</main>
<footer><p>Written by <code>warmroute simulate</code> {version}.</p></footer>
</html>
)",
      fmt::arg("workload", html_escaped(report.workload)),
      fmt::arg("style", std::string(style_sheet) + series_styles(report.policies.size())),
      fmt::arg("rate", brief(report.requests_per_second)), fmt::arg("replicas", report.replicas),
      fmt::arg("plural", report.replicas == 1 ? "" : "s"),
      fmt::arg("peers", has_peers ? " Policies marked * are our re-implementations of other routers' formulas." : ""),
      fmt::arg("table", table_section(report)), fmt::arg("figures", html_figures(report)),
      fmt::arg("inputs", inputs_section(report, inputs)), fmt::arg("version", version()));
}

}  // namespace warmroute::sim
