// How the Router moves a request that a replica has failed.

#include "core/router.hpp"

#include <algorithm>

namespace warmroute::core {

std::optional<Grant> Router::retry(Ticket ticket, Outcome outcome, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return std::nullopt;
  Placement& placement = found->second;
  placement.tried.push_back(placement.pin.replica);
  // If this was the last usable replica, those that look down get their chance.
  if (outcome == Outcome::unreachable) fleet_[placement.pin.replica].health.could_not_connect();
  if (gather_candidates(placement.prompt, placement.tried, now) != Availability::room) return std::nullopt;
  if (!spend_retry(placement, outcome, now)) return std::nullopt;
  const Grant grant = dispatch(ticket, withdraw(placement, outcome, now), placement, now);
  admit_waiting(now);
  return grant;
}

bool Router::requeue(Ticket ticket, Outcome outcome, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return false;
  Placement& placement = found->second;
  if (gather_candidates(placement.prompt, placement.tried, now) != Availability::full) return false;
  if (!queue_.has_room(placement.prompt, limits_.queue) || !spend_retry(placement, outcome, now)) return false;
  enqueue(ticket, withdraw(placement, outcome, now), now);
  requeued_.insert(placements_.extract(found));
  admit_waiting(now);
  return true;
}

bool Router::spend_retry(Placement& placement, Outcome outcome, Time now) {
  // A request that never got through to a replica has added no load, so passing over that replica is free.
  if (outcome == Outcome::unreachable) return true;
  if (placement.retries >= limits_.retries.per_request || !retry_budget_.try_spend(limits_.retries, now)) return false;
  ++placement.retries;
  return true;
}

// Takes a request off its replica, and returns its whole prompt.
Fingerprint Router::withdraw(Placement& placement, Outcome outcome, Time now) {
  Fingerprint prompt = placement.prompt;
  prompt.blocks = PrefixIndex::blocks_of(placement.pin);
  release(placement, outcome, {}, now);
  return prompt;
}

bool Router::give_up_if_hung(Ticket ticket, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return false;
  Placement& placement = found->second;
  Health& health = fleet_[placement.pin.replica].health;
  if (health.lifeless_for(now) < limits_.hang_timeout || placement.retries >= limits_.retries.per_request) return false;
  const auto could_serve = [&](ReplicaId id) {
    return id != placement.pin.replica && fleet_[id].health.usable(now) && std::ranges::count(placement.tried, id) == 0;
  };
  if (std::ranges::none_of(fleet_.serving(placement.prompt), could_serve)) return false;
  // The pool's budget is spared, or most of a hung replica's requests would stay. This one may be the cause, though.
  ++placement.retries;
  health.hangs(now);
  return true;
}

}  // namespace warmroute::core
