#include "lab/sim/report_table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warmroute::sim {
namespace {

using Row = std::vector<std::string>;

Row row_of(const PolicyResult& result, bool is_crowd) {
  const Measurement& run = result.measurement;
  const Summary& summary = run.summary;
  Row row{label_of(result), percent(summary.hit_rate)};
  for (const Duration time : {summary.ttft_mean, summary.ttft_p50, summary.ttft_p99}) {
    row.push_back(summary.failures < summary.requests ? time_text(time) : "-");
  }
  row.push_back(run.per_token_mean ? time_text(*run.per_token_mean) : "-");
  row.push_back(run.load_spread ? fmt::format("{:.2f}x", *run.load_spread) : "-");
  row.push_back(std::to_string(summary.failures));
  row.push_back(percent(run.attainment));
  if (is_crowd) row.push_back(brief(run.served_per_second) + "/s");
  if (result.goodput) row.push_back(text_of(*result.goodput));
  if (result.sizing) row.push_back(text_of(*result.sizing));
  return row;
}

std::string aligned(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}", row.front(), widths.front());
    for (std::size_t column = 1; column < row.size(); ++column)
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    text += '\n';
  }
  return text;
}

std::string heading_of(const Report& report) {
  const std::string load = report.crowd > 0 ? fmt::format("with a crowd of {}", report.crowd)
                                            : fmt::format("at {} requests/s", brief(report.requests_per_second));
  std::string text = fmt::format("{}: {} {}", report.source, report.workload, load);
  if (report.replicas > 0) text += fmt::format(" on {} replica{}", report.replicas, report.replicas > 1 ? "s" : "");
  if (report.slow_replicas > 0) text += fmt::format(" ({} slow)", report.slow_replicas);
  return text + fmt::format("\nSLO: the first token within {}, then {} a token. Hit rate ceiling: {}.\n\n",
                            time_text(report.slo.ttft), time_text(report.slo.per_token),
                            percent(report.ceiling_hit_rate));
}

}  // namespace

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

std::string brief(double value) { return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value); }

std::string time_text(Duration time) {
  return time >= 1s ? brief(to_seconds(time)) + " s" : brief(1000 * to_seconds(time)) + " ms";
}

std::string label_of(const PolicyResult& result) { return result.policy + (result.reimplementation ? "*" : ""); }

std::string text_of(const Goodput& goodput) {
  return goodput.unbounded ? "too few requests" : brief(goodput.requests_per_second) + "/s";
}

std::string text_of(const Sizing& sizing) {
  return sizing.fewest_replicas ? std::to_string(*sizing.fewest_replicas) : fmt::format(">{}", sizing.replicas_max);
}

Table tabulate(const Report& report) {
  std::vector<Row> rows{{"policy", "hits", "TTFT mean", "p50", "p99", "per token", "spread", "failed", "in SLO"}};
  std::vector<std::string> notes{"spread: the busiest replica's requests over the mean"};
  const auto any = [&](auto has) { return std::ranges::any_of(report.policies, has); };
  if (report.crowd > 0) {
    rows.front().emplace_back("served");
    notes.emplace_back("served: the turns that the crowd got through");
  }
  if (any([](const PolicyResult& result) { return result.goodput.has_value(); })) {
    rows.front().emplace_back("goodput");
    notes.emplace_back("goodput: the highest rate with 90% of requests in the SLO");
  }
  if (any([](const PolicyResult& result) { return result.goodput && result.goodput->unbounded; })) {
    notes.emplace_back(
        "too few requests: these replicas meet the SLO even if all arrive at once; use more traffic or fewer replicas");
  }
  if (any([](const PolicyResult& result) { return result.sizing.has_value(); })) {
    rows.front().emplace_back("replicas");
    notes.emplace_back("replicas: the fewest that keep 90% of requests in the SLO at this load");
  }
  if (report.prefill_replicas > 0) {
    notes.push_back(fmt::format("split-: {} of the replicas only prefill; in the other rows each does both",
                                report.prefill_replicas));
  }
  if (any(&PolicyResult::reimplementation))
    notes.emplace_back("*: a re-implementation of that router's formula, not the router");
  for (const PolicyResult& result : report.policies) rows.push_back(row_of(result, report.crowd > 0));
  return {.rows = std::move(rows), .notes = std::move(notes)};
}

std::string table_of(const Report& report) {
  const Table table = tabulate(report);
  std::string text = heading_of(report) + aligned(table.rows) + '\n';
  for (const std::string& note : table.notes) text += note + '\n';
  return text;
}

}  // namespace warmroute::sim
