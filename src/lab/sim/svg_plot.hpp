#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Plots for a page whose style sheet gives them their colours: the series numbered N has the class "sN".
namespace warmroute::sim {

// Safe between tags and in a quoted attribute.
std::string html_escaped(std::string_view text);

using NumberFormat = std::string (*)(double);

// A row of a bar plot. Several values stand as ticks on one range, in place of a bar.
struct Bar {
  std::string label;
  std::vector<double> values;
  std::string text;  // written after it
  std::size_t series = 0;
};

struct Mark {
  std::string label;
  double value = 0;
};

std::string bar_plot(std::string_view title, std::span<const Bar> bars, const std::optional<Mark>& mark = {});

struct Point {
  double x = 0;
  double y = 0;
};

struct Line {
  std::string label;
  std::vector<Point> points;
  std::size_t series = 0;
};

struct Axis {
  NumberFormat format;
  bool logarithmic = false;  // otherwise it starts at zero
};

// The first line is drawn on top. Points that an axis cannot show are left out.
std::string line_plot(std::string_view title, std::span<const Line> lines, Axis x, Axis y);

}  // namespace warmroute::sim
