#include "lab/sim/svg_plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace warmroute::sim {
namespace {

constexpr double width = 520;

std::string svg(std::string_view title, double height, std::string_view content) {
  return fmt::format(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)", html_escaped(title), width,
                     height, content);
}

std::string text(std::string_view style, Point at, std::string_view words) {
  return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", style, at.x, at.y, html_escaped(words));
}

std::string rule(std::string_view style, Point from, Point to) {
  return fmt::format(R"(<path class="{}" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", style, from.x, from.y, to.x, to.y);
}

bool can_show(Axis axis, double value) { return std::isfinite(value) && (axis.logarithmic ? value > 0 : value >= 0); }

// Round numbers that enclose the values.
std::vector<double> ticks_for(Axis axis, double least, double most) {
  std::vector<double> ticks;
  if (axis.logarithmic) {
    const auto first = static_cast<int>(std::floor(std::log10(least)));
    const int last = std::max(first + 1, static_cast<int>(std::ceil(std::log10(most))));
    for (int power = first; power <= last; ++power) ticks.push_back(std::pow(10, power));
    return ticks;
  }
  if (most <= 0) return {0, 1};
  constexpr double steps_max = 5;
  double step = std::pow(10, std::floor(std::log10(most / steps_max)));
  for (const double factor : {2.0, 2.5, 2.0}) step *= most / step > steps_max ? factor : 1;
  for (int index = 0; ticks.empty() || ticks.back() < most; ++index) ticks.push_back(index * step);
  return ticks;
}

struct Scale {
  Axis axis;
  std::vector<double> ticks;
  double from = 0;
  double to = 0;

  [[nodiscard]] double place(double value) const {
    const double share = axis.logarithmic ? std::log(value / ticks.front()) / std::log(ticks.back() / ticks.front())
                                          : value / ticks.back();
    return from + (share * (to - from));
  }
};

std::vector<double> ticks_for(Axis axis, std::span<const Line> lines, double Point::* coordinate) {
  double least = std::numeric_limits<double>::max();
  double most = 0;
  for (const Line& line : lines) {
    for (const Point& point : line.points) {
      if (!can_show(axis, point.*coordinate)) continue;
      least = std::min(least, point.*coordinate);
      most = std::max(most, point.*coordinate);
    }
  }
  return most > 0 ? ticks_for(axis, least, most) : ticks_for(axis, 1, 1);
}

std::string grid(const Scale& x, const Scale& y) {
  std::string out;
  for (const double tick : y.ticks) {
    out += rule("grid", {x.from, y.place(tick)}, {x.to, y.place(tick)});
    out += text("tick end", {x.from - 8, y.place(tick)}, y.axis.format(tick));
  }
  for (const double tick : x.ticks) out += text("tick middle", {x.place(tick), y.from + 16}, x.axis.format(tick));
  return out;
}

std::string curve(const Line& line, const Scale& x, const Scale& y) {
  std::string points;
  for (const Point& point : line.points) {
    if (!can_show(x.axis, point.x) || !can_show(y.axis, point.y)) continue;
    points += fmt::format("{:.1f},{:.1f} ", x.place(point.x), y.place(point.y));
  }
  return fmt::format(R"(<polyline class="s{}" points="{}"><title>{}</title></polyline>)", line.series, points,
                     html_escaped(line.label));
}

double largest(const Bar& bar) { return bar.values.empty() ? 0 : std::ranges::max(bar.values); }

std::string shape(const Bar& bar, const Scale& x, double y) {
  if (bar.values.empty()) return {};
  const bool is_range = bar.values.size() > 1;
  const double start = x.place(is_range ? std::ranges::min(bar.values) : 0);
  std::string out =
      fmt::format(R"(<g class="s{}"><rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="14" rx="3"/>)",
                  bar.series, is_range ? "range" : "bar", start, y - 7, x.place(largest(bar)) - start);
  if (is_range) {
    for (const double value : bar.values) out += rule("value", {x.place(value), y - 7}, {x.place(value), y + 7});
  }
  return out + "</g>";
}

}  // namespace

std::string html_escaped(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      out += fmt::format("&#{};", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out;
}

std::string bar_plot(std::string_view title, std::span<const Bar> bars, const std::optional<Mark>& mark) {
  constexpr double row_height = 26;
  double most = mark ? mark->value : 0;
  for (const Bar& bar : bars) most = std::max(most, largest(bar));
  const Scale x{.axis = {}, .ticks = {0, most > 0 ? most : 1}, .from = 150, .to = width - 95};
  const double top = mark ? 20 : 0;
  const double bottom = top + (row_height * static_cast<double>(bars.size()));

  std::string out = rule("grid", {x.from, top}, {x.from, bottom});
  double y = top + (row_height / 2);
  for (const Bar& bar : bars) {
    out += text("end", {x.from - 10, y}, bar.label) + shape(bar, x, y) + text("end", {width, y}, bar.text);
    y += row_height;
  }
  if (mark) {
    out += rule("mark", {x.place(mark->value), top - 4}, {x.place(mark->value), bottom});
    out += text("tick middle", {x.place(mark->value), 7}, mark->label);
  }
  return svg(title, bottom, out);
}

std::string line_plot(std::string_view title, std::span<const Line> lines, Axis x, Axis y) {
  constexpr double height = 260;
  const Scale across{.axis = x, .ticks = ticks_for(x, lines, &Point::x), .from = 60, .to = width - 24};
  const Scale up{.axis = y, .ticks = ticks_for(y, lines, &Point::y), .from = height - 28, .to = 10};
  std::string curves;
  for (const Line& line : lines) curves.insert(0, curve(line, across, up));
  return svg(title, height, grid(across, up) + curves);
}

}  // namespace warmroute::sim
