#pragma once

#include <cstdint>

namespace warmroute::emulator {

// What a replica has done since it started. Each moves when vLLM's would.
struct Counters {
  // At the end of the step in which a request starts.
  std::uint64_t queried_tokens = 0;
  std::uint64_t hit_tokens = 0;
  // At its first token.
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t first_tokens = 0;
  double first_token_seconds = 0;
  // At each step.
  std::uint64_t output_tokens = 0;
  std::uint64_t finished_requests = 0;
  std::uint64_t preemptions = 0;
  std::uint64_t resets = 0;  // asked for, with or without success
};

}  // namespace warmroute::emulator
