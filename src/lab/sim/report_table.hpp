#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lab/sim/report.hpp"

// A report in words, for the terminal and the page alike.
namespace warmroute::sim {

std::string percent(std::optional<double> share);
std::string brief(double value);
std::string time_text(Duration time);
std::string label_of(const PolicyResult& result);
std::string text_of(const Goodput& goodput);
std::string text_of(const Sizing& sizing);

struct Table {
  std::vector<std::vector<std::string>> rows;  // the headings, then one for each policy
  std::vector<std::string> notes;
};

Table tabulate(const Report& report);

}  // namespace warmroute::sim
