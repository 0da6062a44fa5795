// How the Router moves a request that a replica has failed.

#include "core/router.hpp"

#include <algorithm>

namespace warmroute::core {

namespace {

// Each may cost a connect_timeout.
constexpr std::ptrdiff_t unreachable_replicas_max = 8;

}  // namespace

std::optional<Grant> Router::retry(Ticket ticket, Outcome outcome, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return std::nullopt;
  Placement& placement = found->second;
  placement.tried.push_back(placement.pin.replica);
  if (!may_move(placement, outcome, now)) return std::nullopt;
  // If this was the last usable replica, those that look down get their chance.
  if (outcome == Outcome::unreachable) fleet_[placement.pin.replica].health.could_not_connect();
  if (gather_candidates(placement.prompt, placement.tried, now) != Availability::room) return std::nullopt;
  if (!spend_retry(placement, outcome, now)) return std::nullopt;
  const Fingerprint prompt = withdraw(placement, outcome, now);
  const Survey seen = survey(prompt, now);
  rate_candidates(seen);
  const Grant grant = dispatch(ticket, prompt, placement, seen, now);
  admit_waiting(now);
  return grant;
}

bool Router::requeue(Ticket ticket, Outcome outcome, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return false;
  Placement& placement = found->second;
  if (!may_move(placement, outcome, now)) return false;
  // A bad request should not hold a place, so a replica that works is trusted until it refuses one after another.
  const Health& health = fleet_[placement.pin.replica].health;
  const PastAttempt attempt = outliers_.describe(placement.pin.replica, outcome, placement.prompt, now);
  const bool trusted = attempt.replica_was_working && health.record.fruitless() == 0 && !attempt.may_be_too_long;
  if (outcome == Outcome::rejected && trusted) return false;
  if (gather_candidates(placement.prompt, placement.tried, now) != Availability::full) return false;
  if (!queue_.has_room(placement.prompt, limits_.queue) || !spend_retry(placement, outcome, now)) return false;
  const Fingerprint prompt = withdraw(placement, outcome, now);
  enqueue(ticket, {.prompt = prompt, .turn = placement.turn}, survey(prompt, now).reach, now);
  requeued_.insert(placements_.extract(found));
  admit_waiting(now);
  return true;
}

bool Router::may_move(const Placement& placement, Outcome outcome, Time now) const {
  if (outcome == Outcome::cancelled) return true;
  std::vector<PastAttempt> attempts = placement.history.attempts;
  attempts.push_back(outliers_.describe(placement.pin.replica, outcome, placement.prompt, now));
  return deserves_another_attempt(attempts) &&
         std::ranges::count(attempts, Outcome::unreachable, &PastAttempt::outcome) < unreachable_replicas_max;
}

bool Router::spend_retry(Placement& placement, Outcome outcome, Time now) {
  // A request that never got through to a replica has added no load, so passing over that replica is free.
  if (outcome == Outcome::unreachable || outcome == Outcome::cancelled) return true;
  if (placement.retries >= limits_.retries.per_request) return false;
  // The budget guards a failing fleet. Neither bad requests nor one sick replica may use it up for everybody.
  // Nor may the streams of one that has died, which all break at once.
  const bool free =
      outcome == Outcome::rejected || placement.is_resumed || fleet_[placement.pin.replica].health.record.is_outlier();
  if (!free && !retry_budget_.try_spend(limits_.retries, now)) return false;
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

void Router::note_resuming(Ticket ticket) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return;
  found->second.is_resumed = true;
  found->second.prompt.may_split = false;  // its body names the tokens in the same place as it would a peer
}

bool Router::could_move(Ticket ticket, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return false;
  std::vector<ReplicaId> tried = found->second.tried;
  tried.push_back(found->second.pin.replica);
  return gather_candidates(found->second.prompt, tried, now) == Availability::room && !any_suspect_ &&
         candidates_.front().replica->health.usable(now);
}

bool Router::give_up_if_hung(Ticket ticket, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return false;
  Placement& placement = found->second;
  Health& health = fleet_[placement.pin.replica].health;
  const bool hung = health.lifeless_for(now) >= limits_.hang_timeout && placement.retries < limits_.retries.per_request;
  if (!hung && !health.asleep()) return false;
  const auto could_serve = [&](ReplicaId id) {
    return id != placement.pin.replica && fleet_[id].health.usable(now) && std::ranges::count(placement.tried, id) == 0;
  };
  const auto others = fleet_.serving(placement.prompt, std::span(&placement.pin.replica, 1), now);
  if (std::ranges::none_of(others, could_serve)) return false;
  if (!hung) return true;
  // The pool's budget is spared, or most of a hung replica's requests would stay. This one may be the cause, though.
  ++placement.retries;
  health.hangs(now);
  return true;
}

}  // namespace warmroute::core
