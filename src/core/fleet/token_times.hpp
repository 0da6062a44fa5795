#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "core/fleet/pace.hpp"

namespace warmroute::core {

// How fast one request gets its tokens from a replica, by the number of requests that share it: 1, 2, 3 to 4, 5 to 8
// and so on. Speculation spends idle compute, so its gain at one load says nothing of the next.
class TokenTimes {
 public:
  // Shorter replies are mostly overhead, and leave speculation little to gain.
  static constexpr double output_tokens_min = 16;

  // `time` runs from the first token to the last.
  void measure(std::uint32_t requests, double output_tokens, Duration time, Time now) {
    if (output_tokens >= output_tokens_min && time > Duration::zero()) {
      paces_.at(band(requests)).measure(output_tokens - 1, time, now);
    }
  }

  [[nodiscard]] const Pace& among(std::uint32_t requests) const { return paces_.at(band(requests)); }

  struct Measured {
    double tokens_per_second = 0;
    std::uint32_t requests = 0;  // at most
  };
  // At the least load that was ever measured.
  [[nodiscard]] std::optional<Measured> quietest() const {
    for (std::size_t index = 0; index < bands; ++index) {
      if (const auto rate = paces_.at(index).last_per_second())
        return Measured{.tokens_per_second = *rate, .requests = 1U << index};
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t bands = 8;

  static std::size_t band(std::uint32_t requests) {
    return std::min<std::size_t>(std::bit_width(std::max(requests, 1U) - 1), bands - 1);
  }

  std::array<Pace, bands> paces_{};
};

}  // namespace warmroute::core
