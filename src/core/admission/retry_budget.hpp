#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/time.hpp"

namespace warmroute::core {

struct RetryLimits {
  std::uint32_t per_request = 2;
  double traffic_share = 0.2;
  double per_second = 10;
};

// Keeps a failing fleet from having its traffic multiplied.
class RetryBudget {
 public:
  void note_request(const RetryLimits& limits, Time now) {
    fade(now);
    earned_ += limits.traffic_share;
  }

  bool try_spend(const RetryLimits& limits, Time now) {
    fade(now);
    const double balance = earned_ + (limits.per_second * window_seconds) - spent_;
    if (balance < 1) return false;
    spent_ += 1;
    return true;
  }

 private:
  static constexpr double window_seconds = 10;

  // Both sums fade, so each stands for about the last window.
  void fade(Time now) {
    const double kept = std::max(0.0, 1 - (to_seconds(now - std::exchange(updated_at_, now)) / window_seconds));
    earned_ *= kept;
    spent_ *= kept;
  }

  double earned_ = 0;
  double spent_ = 0;
  Time updated_at_;
};

}  // namespace warmroute::core
