#pragma once

#include <optional>

#include "base/time.hpp"
#include "core/least_squares.hpp"

namespace warmroute::core {

// A plain reply shows only its whole duration. Over many replies that splits into a constant, a part that grows with
// the prefill, and one that grows with the output.
class DurationFit {
 public:
  void add(double work, double output_tokens, Duration duration) {
    fit_.fade(kept_per_reply);
    fit_.add({1, work, output_tokens}, to_seconds(duration));
  }

  // Nothing until the prefill's part stands clear of the noise.
  [[nodiscard]] std::optional<double> seconds_per_work(double standard_errors_min = 3) const {
    if (fit_.count() < count_min) return std::nullopt;
    const auto solution = fit_.solve();
    const Fitted slope = solution.combine({0, 1, 0});
    const bool clear = solution.independence[1] > independence_min && slope.value > standard_errors_min * slope.error;
    return clear ? std::optional(slope.value) : std::nullopt;
  }

 private:
  static constexpr double kept_per_reply = 0.99;
  static constexpr double count_min = 8;
  static constexpr double independence_min = 1e-6;  // work that never varies cannot be told from the constant

  LeastSquares<3> fit_;
};

}  // namespace warmroute::core
