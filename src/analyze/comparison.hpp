#pragma once

#include <vector>

#include "analyze/fault.hpp"
#include "analyze/outline.hpp"

namespace warmroute::analyze {

// A break matters only if this much shared text stands behind it.
inline constexpr std::size_t blocked_bytes_min = 200;

// How a prompt relates to an earlier one.
struct Comparison {
  struct Step {
    Break cause;
    std::size_t shared_bytes = 0;  // the prefix that they would share, were it and those before it mended
    std::size_t equal_bytes = 0;   // right behind it
    std::size_t moved_bytes = 0;   // of the values so far, which stay misses wherever they stand
  };

  std::size_t prefix_bytes = 0;  // that they share as they are
  std::vector<Step> steps;

  [[nodiscard]] std::size_t mended_bytes() const { return steps.empty() ? prefix_bytes : steps.back().shared_bytes; }
};

Comparison compare(const Prompt& prompt, const Prompt& earlier);

}  // namespace warmroute::analyze
