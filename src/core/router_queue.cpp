// How requests enter and leave the Router's queue. Its QueueOrder says whose turn it is.

#include "core/router.hpp"

namespace warmroute::core {
namespace {

// A miss delays the other requests of its replica too, so it is worth a longer wait than its own prefill.
constexpr double home_wait_per_prefill = 2;

}  // namespace

void Router::admit_waiting(Time now) {
  if (!queue_.entries().empty()) {
    refuse_late(now);
    order_->admit_waiting(*this, now);
  }
  if (!held_.entries().empty()) admit_held(now);
}

bool Router::needs_looks(Time now) const {
  return waiting() > 0 || units_.has_tenants() || limits_.in_flight_max > 0 || gate_.is_shut(now);
}

Duration Router::home_wait_max() const {
  const Duration first_token = limits_.slo.first_token;
  return (first_token > Duration::zero() ? std::min(first_token, limits_.queue.timeout) : limits_.queue.timeout) / 3;
}

Homes Router::holders_of(const Fingerprint& prompt, std::span<const Reach> reach, double margin_bytes, Time now) const {
  const auto serving = fleet_.serving(prompt);
  const auto held = [&](ReplicaId id) { return fleet_[id].health.usable(now) ? reach[id].held_bytes : 0; };
  Homes homes;
  if (serving.empty() || !policy_->follows_caches()) return homes;
  const double enough = held(std::ranges::max(serving, {}, held)) - margin_bytes;
  if (enough <= 0) return homes;
  std::ranges::copy_if(serving, std::back_inserter(homes.replicas), [&](ReplicaId id) { return held(id) >= enough; });
  return homes;
}

Homes Router::homes_of(const Fingerprint& prompt, std::span<const Reach> reach, Time now) const {
  Homes homes = holders_of(prompt, reach, home_margin_share * prompt.size_bytes, now);
  if (homes.replicas.empty()) return homes;
  const ReplicaId home = homes.replicas.front();
  const Load& load = fleet_[home].load;
  auto work_per_second = load.prefill_pace().last_per_second();
  if (!work_per_second) work_per_second = load.delivered_pace().last_per_second();
  if (!work_per_second) return homes;
  const double seconds = std::min(home_wait_per_prefill * prefill_work(0, reach[home].held_bytes) / *work_per_second,
                                  to_seconds(home_wait_max()));
  const Pace& replies = load.token_times().among(load.in_flight());
  const double reply_seconds = replies.mean_work() / replies.last_per_second().value_or(1);
  const auto places = static_cast<double>(homes.replicas.size() * std::max(load.in_flight(), 1U));
  if (reply_seconds / places <= seconds) homes.awaited_until = now + from_seconds(seconds);
  return homes;
}

void Router::find_homes(Ticket waiting, Time now) {
  if (requeued_.contains(waiting)) return;
  WaitQueue::Entry& entry = queue_[waiting];
  entry.homes = homes_of(entry.prompt, survey(entry.prompt, now).reach, now);
  entry.homes.awaited_until -= now - entry.queued_at;
}

void Router::enqueue(Ticket ticket, WaitQueue::Entry entry, std::span<const Reach> reach, Time now) {
  entry.queued_at = now;
  // In a long queue all would fall due, and the hits would be lost. One that found it short is held up by its home
  // alone.
  if (queue_.entries().size() <= fleet_.active().size()) entry.due_at = now + (2 * home_wait_max());
  entry.turn.waited = std::max(entry.turn.waited, Wait::replica);
  units_.queued(ticket, entry.prompt, reach, fleet_, now);
  queue_.push(ticket, std::move(entry));
}

WaitQueue::Entry Router::dequeue(Ticket ticket, Time now) {
  WaitQueue::Entry entry = queue_.take(ticket);
  units_.left_queue(ticket, entry.prompt, now);
  return entry;
}

void Router::refuse_late(Time now) {
  if (limits_.slo.first_token == Duration::zero()) return;
  for (auto next = queue_.entries().begin(); next != queue_.entries().end();) {
    const auto& [ticket, entry] = *next++;
    if (now - entry.turn.arrived_at < limits_.slo.first_token) return;
    if (!requeued_.contains(ticket) && entry.prompt.size_bytes > 0) refuse_waiting(ticket, Refusal::too_slow, now);
  }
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
  const WaitQueue::Entry& entry = queue_[waiting];
  const Survey seen = survey(entry.prompt, now);
  const bool has_lost_history = entry.turn.waited != Wait::cache && entry.turn.history_bytes > 0 &&
                                !ConversationGate::is_warm(entry.turn, most_held(seen.reach));
  if (auto earlier = requeued_.extract(waiting)) {
    Placement& placement = placements_.insert(std::move(earlier)).position->second;
    placement.turn = entry.turn;
    rate_candidates(seen);
    admissions_.push_back({.ticket = waiting, .grant = dispatch(waiting, entry.prompt, placement, seen, now)});
  } else if (has_lost_history && is_gated(entry.prompt, entry.turn, now) && !limits_.slo.is_set() &&
             !gate_.find_room(entry.turn, entry.prompt, seen.reach, now).is_free && can_hold(entry.prompt)) {
    admissions_.push_back(hold(waiting, entry.prompt, entry.turn, now));
  } else {
    admissions_.push_back(place(waiting, entry.prompt, entry.turn, seen, now));
  }
  dequeue(waiting, now);
}

void Router::refuse_waiting(Ticket waiting, Refusal refusal, Time now) {
  requeued_.erase(waiting);
  admissions_.push_back(refuse(waiting, dequeue(waiting, now).prompt, refusal, now));
}

}  // namespace warmroute::core
