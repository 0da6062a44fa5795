#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "base/fingerprint.hpp"
#include "core/index/match.hpp"
#include "core/types.hpp"

namespace warmroute::core {

// A prompt as a turn of a conversation: a head that many share, the conversation's history, and what is new.
struct Turn {
  std::uint32_t common_bytes = 0;
  std::uint32_t history_bytes = 0;
  std::uint32_t new_bytes = 0;
  Hash application = 0;                // the same for turns that open alike; 0 without a common head
  std::optional<Duration> think_time;  // since the turn before, if it is known to extend one
  Time arrived_at;
  Wait waited = Wait::none;

  [[nodiscard]] std::uint32_t own_bytes() const { return history_bytes + new_bytes; }
  [[nodiscard]] std::uint32_t known_bytes() const { return common_bytes + history_bytes; }
  // Of the history, given how much of the prompt is cached.
  [[nodiscard]] std::uint32_t lost_bytes(std::uint32_t held_bytes) const {
    return known_bytes() - std::clamp(held_bytes, common_bytes, known_bytes());
  }
};

Turn read_turn(const Fingerprint& prompt, const Match& match, Time now);

inline std::uint32_t most_held(std::span<const Reach> reach) {
  return std::ranges::max(reach, {}, &Reach::held_bytes).held_bytes;
}

}  // namespace warmroute::core
