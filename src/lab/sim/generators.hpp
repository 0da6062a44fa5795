#pragma once

#include <cstdint>

#include "base/time.hpp"
#include "lab/sim/workload.hpp"

namespace warmroute::sim {

// Values are drawn evenly, both ends included.
struct Range {
  std::uint32_t min = 1;
  std::uint32_t max = 1;
};

// Single requests that arrive at random, each with one of a set of long prefixes and some text of its own.
struct SharedPrefixes {
  std::uint32_t requests = 5000;
  double requests_per_second = 40;
  std::uint32_t prefixes = 280;
  std::uint32_t prefix_tokens = 8192;
  Range input_tokens{.min = 200, .max = 1400};
  Range output_tokens{.min = 50, .max = 250};
};

// Conversations on one preamble. Each waits for its reply, thinks, and sends its next turn.
struct Conversations {
  std::uint32_t conversations = 64;
  Duration ramp = 10s;  // they start at random within this time
  std::uint32_t preamble_tokens = 12'000;
  Range turns{.min = 10, .max = 50};
  Range input_tokens{.min = 200, .max = 1400};
  Range output_tokens{.min = 50, .max = 350};
  Duration mean_think_time = 2s;
};

// Workloads from different seeds share no text.
Workload generate(const SharedPrefixes& shape, std::uint64_t seed);
Workload generate(const Conversations& shape, std::uint64_t seed);

}  // namespace warmroute::sim
