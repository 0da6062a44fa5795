#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <span>

#include "base/time.hpp"

namespace warmroute::observe {

// OpenTelemetry's bounds for GenAI servers. Long prompts need more at the top of the first.
inline constexpr std::array first_token_bounds{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1,  0.25, 0.5,
                                               0.75,  1.0,   2.5,  5.0,  7.5,  10.0, 20.0, 40.0, 80.0};
inline constexpr std::array per_token_bounds{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5};
inline constexpr std::array duration_bounds{0.01, 0.02, 0.04, 0.08,  0.16,  0.32,  0.64,
                                            1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92};
inline constexpr std::array queue_bounds{0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0};
inline constexpr std::array overhead_bounds{1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.05};
inline constexpr std::array lag_bounds{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5};

struct Histogram {
  std::span<const double> bounds;          // in seconds
  std::array<std::uint64_t, 20> counts{};  // up to each bound, and then beyond the last
  double sum_seconds = 0;

  void add(Duration time) {
    const double seconds = to_seconds(time);
    ++counts.at(static_cast<std::size_t>(std::ranges::lower_bound(bounds, seconds) - bounds.begin()));
    sum_seconds += seconds;
  }

  void operator+=(const Histogram& other) {
    std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
    sum_seconds += other.sum_seconds;
  }

  [[nodiscard]] std::uint64_t count() const { return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}); }

  // Interpolated within its bucket, as Prometheus does, but no time is longer than all together.
  [[nodiscard]] std::optional<double> quantile(double share) const {
    if (count() == 0) return std::nullopt;
    double rank = share * static_cast<double>(count());
    for (std::size_t index = 0; index < bounds.size(); ++index) {
      const auto inside = static_cast<double>(counts.at(index));
      const double lower = index == 0 ? 0 : bounds[index - 1];
      if (inside >= rank) return std::min(sum_seconds, lower + ((bounds[index] - lower) * rank / inside));
      rank -= inside;
    }
    return bounds.back();
  }
};

}  // namespace warmroute::observe
