#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "analyze/fault.hpp"
#include "base/template_order.hpp"

namespace warmroute::analyze {

// One fault at one place, over a whole log. Sizes are bytes of prompt.
struct Finding {
  Fault fault = Fault::value;
  std::string place;
  std::size_t character = 0;        // from 0; the earliest at which it was seen
  std::size_t line = 0;             // of a request that has it there
  std::vector<std::string> values;  // that request's and an earlier one's
  std::uint64_t requests = 0;
  std::uint64_t blocked_bytes = 0;  // shared text behind it that was missed
  std::uint64_t gained_bytes = 0;   // the part of that before the next fault
  std::uint64_t offsets_sum = 0;
  bool precedes_tools = false;    // so that the end of its message is still too early for it
  double requests_share_min = 0;  // below which it may be chance
};

struct BadLine {
  std::size_t line = 0;
  std::string problem;
};

struct Report {
  std::uint64_t requests = 0;
  std::uint64_t prompt_bytes = 0;
  std::uint64_t hit_bytes = 0;
  std::vector<Finding> findings;               // in the order in which prompts meet them
  std::set<TemplateOrder::Tools> tool_places;  // of the requests that have tools
  std::uint64_t bad_lines = 0;
  std::vector<BadLine> first_bad_lines;
};

// Both are printable ASCII, whatever the log held.
std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace warmroute::analyze
