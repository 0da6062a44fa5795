#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "lab/sim/html_report.hpp"
#include "lab/sim/report_table.hpp"
#include "lab/sim/svg_plot.hpp"

namespace warmroute::sim {
namespace {

constexpr Axis share_axis{.format = [](double share) { return fmt::format("{:g}%", 100 * share); }};
constexpr Axis clock_axis{.format = [](double seconds) { return fmt::format("{:g} s", seconds); }};
constexpr Axis latency_axis{.format = [](double seconds) { return time_text(from_seconds(seconds)); },
                            .logarithmic = true};

std::string figure(std::string_view title, std::string_view caption, std::string_view plot) {
  return fmt::format("<figure><figcaption><h3>{}</h3><p>{}</p></figcaption>{}</figure>\n", title, caption, plot);
}

// Nothing, if no policy has a bar.
std::string bar_figure(const Report& report, std::string_view title, std::string_view caption,
                       const std::function<std::optional<Bar>(const PolicyResult&)>& bar_of,
                       const std::optional<Mark>& mark = {}) {
  std::vector<Bar> bars;
  for (std::size_t series = 0; series < report.policies.size(); ++series) {
    auto bar = bar_of(report.policies[series]);
    if (!bar) continue;
    bar->label = label_of(report.policies[series]);
    bar->series = series;
    bars.push_back(std::move(*bar));
  }
  return bars.empty() ? "" : figure(title, caption, bar_plot(title, bars, mark));
}

std::string line_figure(const Report& report, std::string_view title, std::string_view caption,
                        std::vector<Point> (*points_of)(const Measurement&), Axis x, Axis y) {
  std::vector<Line> lines;
  std::string legend;
  for (const PolicyResult& result : report.policies) {
    legend += fmt::format(R"(<li><i class="s{}"></i>{}</li>)", lines.size(), html_escaped(label_of(result)));
    lines.push_back({.label = label_of(result), .points = points_of(result.measurement), .series = lines.size()});
  }
  return figure(title, caption, fmt::format(R"({}<ul class="legend">{}</ul>)", line_plot(title, lines, x, y), legend));
}

std::optional<Bar> hit_rate_bar(const PolicyResult& result) {
  const auto hit_rate = result.measurement.summary.hit_rate;
  return Bar{.values = {hit_rate.value_or(0)}, .text = percent(hit_rate)};
}

std::optional<Bar> goodput_bar(const PolicyResult& result) {
  if (!result.goodput) return std::nullopt;
  return Bar{.values = {result.goodput->requests_per_second}, .text = text_of(*result.goodput)};
}

std::optional<Bar> sizing_bar(const PolicyResult& result) {
  if (!result.sizing) return std::nullopt;
  return Bar{.values = {static_cast<double>(result.sizing->fewest_replicas.value_or(result.sizing->replicas_max))},
             .text = text_of(*result.sizing)};
}

std::optional<Bar> load_bar(const PolicyResult& result) {
  const auto& counts = result.measurement.summary.requests_by_replica;
  if (counts.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(counts);
  return Bar{.values = {counts.begin(), counts.end()}, .text = fmt::format("{} to {}", least, most)};
}

std::vector<Point> ttft_curve(const Measurement& run) {
  std::vector<Point> points(run.ttft_curve.size());
  std::ranges::transform(run.ttft_curve, points.begin(),
                         [](const Quantile& quantile) { return Point{to_seconds(quantile.ttft), quantile.share}; });
  return points;
}

std::vector<Point> ttft_over_time(const Measurement& run) {
  std::vector<Point> points;
  for (const Interval& interval : run.timeline) {
    if (interval.failures < interval.requests)
      points.push_back({to_seconds(interval.start), to_seconds(interval.ttft_p50)});
  }
  return points;
}

std::vector<Point> hit_rate_over_time(const Measurement& run) {
  std::vector<Point> points;
  for (const Interval& interval : run.timeline) {
    if (interval.hit_rate) points.push_back({to_seconds(interval.start), *interval.hit_rate});
  }
  return points;
}

}  // namespace

std::string html_figures(const Report& report) {
  const Mark ceiling{.label = "ceiling " + percent(report.ceiling_hit_rate), .value = report.ceiling_hit_rate};
  const Mark load{.label = "this load", .value = report.requests_per_second};
  const Mark fleet{.label = "this fleet", .value = static_cast<double>(report.replicas)};
  return bar_figure(report, "Hit rate", "Prompt tokens that came from a cache. Higher is better.", hit_rate_bar,
                    ceiling) +
         bar_figure(report, "Goodput", "The most requests a second that meet the SLO. Higher is better.", goodput_bar,
                    load) +
         bar_figure(report, "Fewest replicas", "The smallest fleet that meets the SLO at this load. Lower is better.",
                    sizing_bar, fleet) +
         bar_figure(report, "Load by replica", "Requests served, with a tick for each replica. Narrower is more even.",
                    load_bar) +
         line_figure(report, "Time to first token",
                     "The share of served requests that began by then. Further left is better.", ttft_curve,
                     latency_axis, share_axis) +
         line_figure(report, "Time to first token over the run", "The median, by time of sending, with the warm-up.",
                     ttft_over_time, clock_axis, latency_axis) +
         line_figure(report, "Hit rate over the run", "By time of sending, with the warm-up.", hit_rate_over_time,
                     clock_axis, share_axis);
}

}  // namespace warmroute::sim
