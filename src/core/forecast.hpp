#pragma once

#include <cstdint>

namespace warmroute::core {

// How a request would fare in a pool now, on the replica that would start its reply soonest.
struct Forecast {
  enum class State : std::uint8_t { ready, full, down, unserved };  // best first

  State state = State::unserved;
  std::uint32_t cached_bytes = 0;
  double first_token_seconds = 0;
  double tokens_per_second = 0;  // 0 if not measured
};

}  // namespace warmroute::core
