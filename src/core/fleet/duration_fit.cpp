#include "core/fleet/duration_fit.hpp"

#include <algorithm>
#include <cmath>

namespace warmroute::core {
namespace {

constexpr double memory = 0.99;
constexpr double count_min = 8;
constexpr double standard_errors_min = 3;

}  // namespace

void DurationFit::add(double work, double output_tokens, Duration duration) {
  count_ = (count_ * memory) + 1;
  const Triple off{work - mean_.work, output_tokens - mean_.output, to_seconds(duration) - mean_.seconds};
  mean_ = {mean_.work + (off.work / count_), mean_.output + (off.output / count_),
           mean_.seconds + (off.seconds / count_)};

  const double weight = 1 - (1 / count_);
  const auto accumulate = [&](Triple& sums, double by) {
    sums = {(sums.work * memory) + (weight * by * off.work), (sums.output * memory) + (weight * by * off.output),
            (sums.seconds * memory) + (weight * by * off.seconds)};
  };
  accumulate(by_work_, off.work);
  accumulate(by_output_, off.output);
  seconds_squared_ = (seconds_squared_ * memory) + (weight * off.seconds * off.seconds);
}

std::optional<double> DurationFit::seconds_per_work() const {
  if (count_ < count_min) return std::nullopt;
  // Take out what the output's length explains, then fit the rest to the work. The 1 covers outputs of equal length.
  const double output_spread = by_output_.output + 1;
  const double work_spread = by_work_.work - (by_work_.output * by_work_.output / output_spread);
  const double together = by_work_.seconds - (by_work_.output * by_output_.seconds / output_spread);
  const double seconds_spread = seconds_squared_ - (by_output_.seconds * by_output_.seconds / output_spread);
  if (work_spread < 1 || together <= 0) return std::nullopt;

  const double slope = together / work_spread;
  const double unexplained = std::max(0.0, seconds_spread - (slope * together)) / (count_ - 3);
  return slope > standard_errors_min * std::sqrt(unexplained / work_spread) ? std::optional(slope) : std::nullopt;
}

}  // namespace warmroute::core
