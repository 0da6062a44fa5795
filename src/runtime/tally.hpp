#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "base/usage.hpp"
#include "core/types.hpp"

namespace warmroute::runtime {

// What one replica has done for us. The keys are literals of ours, so their number is bounded.
struct Tally {
  std::map<std::pair<std::string_view, core::Outcome>, std::uint64_t> attempts;  // by route and outcome
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t output_tokens = 0;

  void add(std::string_view route, core::Outcome outcome, const Usage& usage) {
    ++attempts[{route, outcome}];
    prompt_tokens += usage.prompt_tokens.value_or(0);
    cached_tokens += usage.cached_tokens.value_or(0);
    output_tokens += usage.output_tokens.value_or(0);
  }
};

}  // namespace warmroute::runtime
