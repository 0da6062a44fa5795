#include "core/policy/speculation.hpp"

#include <algorithm>
#include <cmath>

namespace warmroute::core {
namespace {

constexpr double speedup_min = 1.1;  // less may be noise

const Pace& pace_for_one_more(const Candidate& candidate, Time now) {
  const Load& load = candidate.replica->load;
  const auto foreign = static_cast<std::uint32_t>(std::lround(std::min(load.foreign_requests(now), 1e6)));
  return load.token_times().among(load.in_flight() + foreign + 1);
}

}  // namespace

double speculation_gain_seconds(const Situation& situation, const Candidate& speculative, const Candidate& usual) {
  const Pace& fast = pace_for_one_more(speculative, situation.now);
  const Pace& slow = pace_for_one_more(usual, situation.now);
  const double fast_rate = fast.per_second(situation.now);
  const double slow_rate = slow.per_second(situation.now);
  if (slow_rate == 0 || fast_rate < slow_rate * speedup_min) return 0;

  double tokens = (fast.mean_work() + slow.mean_work()) / 2;
  if (const auto limit = situation.prompt.output_tokens_max; limit > 0) tokens = std::min<double>(tokens, limit);
  const double prefill_seconds = prefill_work(speculative.reach.held_bytes, situation.prompt.size_bytes) /
                                 speculative.replica->load.work_per_second();
  const bool decode_heavy = tokens >= TokenTimes::output_tokens_min && tokens / slow_rate > prefill_seconds;
  return decode_heavy ? (tokens / slow_rate) - (tokens / fast_rate) : 0;
}

}  // namespace warmroute::core
