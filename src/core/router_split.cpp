// How the Router places the legs of a split request. Its Splitter says which requests those are.

#include "core/router.hpp"

namespace warmroute::core {

// Its request has been admitted already, so it neither waits nor counts as an arrival.
Admission Router::place_prefill(Ticket ticket, const Fingerprint& prompt, Time now) {
  if (!fleet_.has_roles() || gather_candidates(prompt, {}, now) != Availability::room) {
    return {.ticket = ticket, .refusal = Refusal::no_replica};
  }
  const Survey seen = survey(prompt, now);
  rate_candidates(seen);
  return {.ticket = ticket, .grant = dispatch(ticket, prompt, placements_[ticket], seen, now)};
}

// Takes out the candidates that would be too slow. A prompt that a prefill replica could compute in time costs them
// nothing.
bool Router::meets_slo(const Fingerprint& prompt, const Turn& turn, const Survey& seen, Time now) {
  const Duration waited = now - turn.arrived_at;
  const Duration allowed = limits_.slo.first_token;
  const auto offer = splitter_.best_offer(prompt, seen.reach, now);
  const bool is_helped = offer && (allowed == Duration::zero() || offer->seconds() < to_seconds(allowed - waited));
  for (Candidate& candidate : candidates_) {
    if (is_helped && candidate.replica->handover != Handover::impossible)
      candidate.reach.held_bytes = prompt.size_bytes;
  }
  const bool any_left = slo_.narrow(prompt, candidates_, waited, units_.yield(prompt.tenant, now), now);
  rate_candidates(seen);
  return any_left;
}

Choice Router::choose_with_help(Situation& situation, Placement& placement, const Survey& seen) {
  situation.pull = splitter_.pull_cost(situation.prompt, *candidates_.front().replica, situation.now);
  Choice choice = policy_->choose(situation);
  const bool has_other_cause = choice.reason == Reason::adapter || choice.reason == Reason::loaded;
  placement.help = splitter_.plan(situation, seen.reach, choice, policy_->follows_caches() && !has_other_cause);
  return choice;
}

void Router::note_help(Grant& grant, const Placement& placement, Time now) const {
  const Replica& replica = fleet_[grant.replica];
  grant.is_split = placement.help.is_split;
  grant.must_split = grant.is_split && replica.handover == Handover::required;
  grant.pulls_from = placement.help.source;
  if (grant.pulls_from) {
    grant.expected_cached_tokens +=
        static_cast<std::uint32_t>(placement.help.moved_bytes / replica.learner.bytes_per_token());
  }
  if (placement.prompt.is_prefill_leg && replica.load.prefill_pace().per_second(now) > 0) {
    grant.expected_seconds = static_cast<float>(to_seconds(placement.charge.ready_at - now));
  }
}

void Router::note_handover(Ticket ticket, Time now) {
  const auto found = placements_.find(ticket);
  if (found != placements_.end()) found->second.help.note_handover(fleet_[found->second.pin.replica], now);
}

}  // namespace warmroute::core
