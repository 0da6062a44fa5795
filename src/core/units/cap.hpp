#pragma once

#include <algorithm>

#include "base/hash.hpp"
#include "core/units/weights.hpp"

namespace warmroute::core {

// Is told of all work that tenants are charged for, and of corrections, which may be negative.
class Charges {
 public:
  virtual ~Charges() = default;
  virtual void charge(Hash tenant, double weighted_tokens, Time now) = 0;
};

// A hard limit on one tenant: a leaky bucket. A request's size is known only at its end, so any request may pass
// while there is room, and what it takes beyond that is paid off before the next.
class Cap {
 public:
  void set_units(double units, Time now) {
    charge(0, now);
    tokens_per_second_ = units * tokens_per_unit / to_seconds(1min);
  }

  // An empty bucket can be filled with the past, in order. Once it holds the present, the past is let go.
  void charge(double weighted_tokens, Time now) {
    if (level_ == 0) updated_at_ = now;
    if (to_seconds(updated_at_ - now) > burst_seconds) return;
    level_ = std::max(0.0, level_at(now) + weighted_tokens);
    updated_at_ = std::max(updated_at_, now);
  }

  // Until a request may pass; zero if one may now.
  [[nodiscard]] Duration wait(Time now) const {
    return from_seconds(std::clamp((level_at(now) / tokens_per_second_) - burst_seconds, 0.0, wait_seconds_max));
  }

 private:
  static constexpr double burst_seconds = 10;
  static constexpr double wait_seconds_max = 1e9;  // fits a Duration

  [[nodiscard]] double level_at(Time now) const {
    return std::max(0.0, level_ - (std::max(0.0, to_seconds(now - updated_at_)) * tokens_per_second_));
  }

  double tokens_per_second_ = 1;
  double level_ = 0;
  Time updated_at_;
};

}  // namespace warmroute::core
