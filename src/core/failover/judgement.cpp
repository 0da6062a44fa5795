#include "core/failover/judgement.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

// The status never says whose fault a failure is. It only names the failure, so that two can be seen to agree.
Outcome outcome_named_by(unsigned status) {
  if (status == 429 || status == 503) return Outcome::busy;
  if (status >= 500) return Outcome::errored;
  return status >= 300 && status != 304 ? Outcome::rejected : Outcome::served;
}

bool last_repeats_earlier(std::span<const PastAttempt> attempts) {
  return std::ranges::count(attempts, attempts.back().outcome, &PastAttempt::outcome) > 1;
}

}  // namespace

Outcome outcome_of(const Evidence& evidence) {
  if (evidence.error_status != 0) return outcome_named_by(evidence.error_status);
  if (evidence.cut_short) return Outcome::broken;
  const bool empty = evidence.blank || (evidence.silent && evidence.silence_is_habit);
  return empty ? Outcome::errored : outcome_named_by(evidence.status);
}

Blame blame_for(std::size_t failed, std::span<const PastAttempt> attempts) {
  const PastAttempt& own = attempts[failed];
  const Outcome last = attempts.back().outcome;
  if (last == Outcome::served) return own.may_be_too_long ? Blame::too_long : Blame::replicas;
  if (own.outcome == last && last_repeats_earlier(attempts) && attempts.back().replica_was_working)
    return Blame::requests;
  const auto had_its_say = [&](const PastAttempt& other) {
    return &other != &own && other.outcome != Outcome::unreachable;
  };
  // No request is an excuse for a reply that breaks off, unless a working sibling's did too.
  return own.outcome == Outcome::broken || std::ranges::none_of(attempts, had_its_say) ? Blame::uncompared
                                                                                       : Blame::unknown;
}

bool deserves_another_attempt(std::span<const PastAttempt> attempts) {
  const PastAttempt& last = attempts.back();
  if (last.outcome != Outcome::rejected) return did_no_work(last.outcome);
  // Two replicas that have just fallen sick in the same way agree too.
  return last.may_be_too_long || !last.replica_was_sound || !last_repeats_earlier(attempts);
}

}  // namespace warmroute::core
