// How requests enter and leave the Router's queue. Its QueueOrder says whose turn it is.

#include "core/router.hpp"

namespace warmroute::core {

void Router::admit_waiting(Time now) {
  if (waiting() > 0) order_->admit_waiting(*this, now);
}

bool Router::enqueue(Ticket ticket, const Fingerprint& prompt, Time now) {
  if (!queue_.push(ticket, prompt, limits_.queue)) return false;
  units_.queued(ticket, prompt, look_up(prompt.blocks).reach, fleet_, now);
  return true;
}

bool Router::dequeue(Ticket ticket, Time now) {
  const auto found = queue_.entries().find(ticket);
  if (found == queue_.entries().end()) return false;
  units_.left_queue(ticket, found->second.prompt, now);
  return queue_.erase(ticket);
}

Availability Router::gather_for(Ticket waiting, Time now) {
  const auto earlier = requeued_.find(waiting);
  const auto tried = earlier == requeued_.end() ? std::span<const ReplicaId>() : earlier->second.tried;
  return gather_candidates(queue_.entries().at(waiting).prompt, tried, now);
}

bool Router::is_ordinary(Ticket waiting) const {
  const Time now = last_arrival_;  // near enough for limits that last minutes
  const Fingerprint& prompt = queue_.entries().at(waiting).prompt;
  const auto fits = [&, tokens = context_needed(prompt, {}, now)](ReplicaId id) {
    return fleet_[id].health.context.tokens(now) >= tokens;
  };
  return !requeued_.contains(waiting) && !prompt.is_confined() && std::ranges::all_of(fleet_.serving(prompt), fits);
}

void Router::end_wait(Ticket waiting, Availability availability, Time now) {
  if (availability == Availability::nobody) {
    refuse_waiting(waiting, Refusal::no_replica, now);
    return;
  }
  const Fingerprint& prompt = queue_.entries().at(waiting).prompt;
  placements_.insert(requeued_.extract(waiting));
  admissions_.push_back({.ticket = waiting, .grant = dispatch(waiting, prompt, placements_[waiting], now)});
  dequeue(waiting, now);
}

void Router::refuse_waiting(Ticket waiting, Refusal refusal, Time now) {
  if (refusal != Refusal::no_replica) units_.refused(queue_.entries().at(waiting).prompt, now);
  admissions_.push_back({.ticket = waiting, .refusal = refusal});
  requeued_.erase(waiting);
  dequeue(waiting, now);
}

}  // namespace warmroute::core
