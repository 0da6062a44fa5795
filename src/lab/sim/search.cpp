#include "lab/sim/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace warmroute::sim {
namespace {

// The last of the steps from `lowest` to `highest` that holds, or one less than `lowest`. Looks outwards from `first`
// in growing strides, and then bisects.
int last_holding(int lowest, int first, int highest, int stride, const std::function<bool(int)>& holds) {
  int good = lowest - 1;
  int bad = highest + 1;
  for (int step = first; bad - good > 1; stride *= 2) {
    (holds(step) ? good : bad) = step;
    if (good < lowest) {
      step = std::max(lowest, bad - stride);
    } else if (bad > highest) {
      step = std::min(highest, good + stride);
    } else {
      step = good + ((bad - good) / 2);
      stride = 1;
    }
  }
  return good;
}

}  // namespace

Goodput find_goodput(double first_rate, const std::function<double(double)>& attainment_at) {
  constexpr int steps_max = 393;
  const auto rate_of = [&](int step) { return first_rate * std::pow(1.01, step); };
  Goodput goodput;
  const auto holds = [&](int step) {
    goodput.trials.push_back({.requests_per_second = rate_of(step), .attainment = attainment_at(rate_of(step))});
    return goodput.trials.back().attainment >= Slo::attainment_min;
  };
  int best = last_holding(-steps_max, 0, steps_max, 32, holds);
  // Near a collapse one unlucky run can fail below others that hold, so look further before trusting it.
  for (bool found_higher = best >= -steps_max; found_higher;) {
    constexpr std::array gaps{4, 10, 20, 35};
    const auto* gap =
        std::ranges::find_if(gaps, [&](int each) { return best + each <= steps_max && holds(best + each); });
    found_higher = gap != gaps.end();
    if (found_higher) best = last_holding(best + *gap + 1, std::min(best + *gap + 2, steps_max), steps_max, 2, holds);
  }
  goodput.requests_per_second = best < -steps_max ? 0 : rate_of(best);
  goodput.offered_per_second = goodput.requests_per_second;
  goodput.unbounded = best == steps_max;
  std::ranges::sort(goodput.trials, {}, &Trial::requests_per_second);
  return goodput;
}

Sizing find_fewest_replicas(std::uint32_t first_replicas, const std::function<double(std::uint32_t)>& attainment_with) {
  const auto first = static_cast<int>(first_replicas);
  const int most = 16 * first;
  const int too_few = last_holding(1, first, most, std::max(1, first / 4), [&](int replicas) {
    return attainment_with(static_cast<std::uint32_t>(replicas)) < Slo::attainment_min;
  });
  Sizing sizing{.replicas_max = static_cast<std::uint32_t>(most)};
  if (too_few < most) sizing.fewest_replicas = too_few + 1;
  return sizing;
}

}  // namespace warmroute::sim
