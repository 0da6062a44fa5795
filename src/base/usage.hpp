#pragma once

#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace warmroute {

// What an engine's reply says of its own work. A missing count is unknown, never zero.
struct Usage {
  std::optional<std::uint32_t> prompt_tokens;  // cached ones included
  std::optional<std::uint32_t> cached_tokens;
  std::optional<std::uint32_t> output_tokens;
  std::optional<Duration> prefill_time;  // llama.cpp reports it
  std::uint32_t output_events = 0;       // an estimate of the output tokens, for a stream that does not count them
  bool silent = false;                   // the whole reply had no text or result

  bool operator==(const Usage&) const = default;
};

}  // namespace warmroute
