#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <optional>

#include "base/time.hpp"

namespace warmroute::core {

// One model unit is this many weighted tokens a minute.
inline constexpr double tokens_per_unit = 1000;

struct Tokens {
  double uncached = 0;
  double cached = 0;
  double output = 0;
};

// What tokens cost on one pool, in uncached prompt tokens.
struct Weights {
  // Until they are measured: about the ratios of hosted APIs' prices.
  static constexpr double assumed_cached = 0.1;
  static constexpr double assumed_output = 4;

  std::optional<double> cached;
  std::optional<double> output;

  [[nodiscard]] double weigh(const Tokens& tokens) const {
    return tokens.uncached + (tokens.cached * cached.value_or(assumed_cached)) +
           (tokens.output * output.value_or(assumed_output));
  }
};

// Weighted tokens of the last minute.
class RecentUse {
 public:
  void add(double weighted_tokens, Time now) {
    const auto slot = static_cast<std::uint64_t>(now.time_since_epoch() / step);
    for (std::uint64_t stale = 0; stale < sums_.size() && newest_ + stale < slot; ++stale) {
      sums_[(slot - stale) % sums_.size()] = 0;
    }
    newest_ = std::max(newest_, slot);
    sums_[newest_ % sums_.size()] += weighted_tokens;
  }

  [[nodiscard]] double units(Time now) const {
    RecentUse current = *this;
    current.add(0, now);
    const double expired = to_seconds(now.time_since_epoch() % step) / to_seconds(step);
    current.sums_[(current.newest_ + 1) % sums_.size()] *= 1 - expired;
    return std::accumulate(current.sums_.begin(), current.sums_.end(), 0.0) / tokens_per_unit;
  }

 private:
  static constexpr Duration step = 5s;

  std::array<double, (1min / step) + 1> sums_{};
  std::uint64_t newest_ = 0;
};

}  // namespace warmroute::core
