// How the Router holds turns for which the caches have no room. Its ConversationGate says which those are.

#include "core/router.hpp"

namespace warmroute::core {
namespace {

constexpr double places_owed = 4;

}  // namespace

Duration Router::cache_wait_max() const {
  return gate_stays_open_ || !policy_->follows_caches() ? Duration::zero() : limits_.cache_wait_max;
}

void Router::open_gate(Time now) {
  gate_stays_open_ = true;
  while (!held_.entries().empty()) end_hold(held_.entries().begin()->first, now);
}

bool Router::is_gated(const Fingerprint& prompt, const Turn& turn, Time now) const {
  return gate_.is_shut(now) && cache_wait_max() > Duration::zero() && !gate_.is_exempt(turn, prompt);
}

Admission Router::pass_gate(Ticket ticket, const Fingerprint& prompt, const Turn& turn, const Survey& seen, Time now) {
  if (ConversationGate::is_warm(turn, most_held(seen.reach))) {
    auto holders = holders_of(prompt, seen.reach, turn.history_bytes / 10.0, now).replicas;
    return enter(ticket, prompt, turn, gate_homes(std::move(holders), now), seen, now);
  }
  ConversationGate::Room room = gate_.find_room(turn, prompt, seen.reach, now);
  const bool has_place = room.homes.empty() || (room.is_free && !held_.has_any_for(prompt.model));
  if (!has_place) gate_.note_demand(now);
  if (!has_place && limits_.slo.is_set()) return refuse(ticket, prompt, Refusal::no_cache, now);
  if (has_place || !can_hold(prompt)) {
    return enter(ticket, prompt, turn, gate_homes(std::move(room.homes), now), seen, now);
  }
  return hold(ticket, prompt, turn, now);
}

// Many wait here for long, so only their memory is limited.
bool Router::can_hold(const Fingerprint& prompt) const {
  return limits_.queue.requests_max > 0 && held_.body_bytes() + prompt.body_bytes <= limits_.queue.bytes_max;
}

Admission Router::hold(Ticket ticket, const Fingerprint& prompt, Turn turn, Time now) {
  ++held_total_;
  turn.waited = Wait::cache;
  held_.add(ticket, {.prompt = prompt, .turn = turn, .reserved_tokens = units_.held(prompt, now)});
  return {.ticket = ticket, .is_held = true};
}

void Router::admit_held(Time now) {
  const Duration wait_max = limits_.slo.is_set() ? Duration::zero() : cache_wait_max();  // as after a reload
  if (!held_.look(wait_max, now)) return;
  gate_.note_demand(now);
  const auto rank = [&](Hash tenant) { return units_.rank(tenant, now); };
  while (const auto overdue = held_.overdue(wait_max, now)) {
    // It goes out of turn, so those that it passes are owed places too. The queue then keeps the shares.
    const double own_rank = rank(held_.entries().at(*overdue).prompt.tenant);
    const auto is_passed = [&](Ticket ticket) { return rank(held_.entries().at(ticket).prompt.tenant) < own_rank; };
    const bool passes_others = std::ranges::any_of(held_.next_in_line(rank), is_passed);
    let_in(*overdue, /*is_due=*/true, now);
    if (passes_others) held_.owe(places_owed);
  }
  const auto goes_in = [&](Ticket ticket) { return let_in(ticket, held_.is_due(), now); };
  for (bool any_went = true; any_went;) any_went = std::ranges::any_of(held_.next_in_line(rank), goes_in);
}

void Router::end_hold(Ticket ticket, Time now) {
  if (held_.entries().contains(ticket)) let_in(ticket, /*is_due=*/true, now);
}

bool Router::let_in(Ticket ticket, bool is_due, Time now) {
  const WaitingRoom::Held& waiting = held_.entries().at(ticket);
  const Survey seen = survey(waiting.prompt, now);
  ConversationGate::Room room = gate_.find_room(waiting.turn, waiting.prompt, seen.reach, now);
  if (!is_due && (!room.is_free || queue_hides_conversations(waiting.prompt.model, now))) return false;
  const WaitingRoom::Held held = unhold(ticket, now);
  held_.count_admission();
  admissions_.push_back(enter(ticket, held.prompt, held.turn, gate_homes(std::move(room.homes), now), seen, now));
  return true;
}

// The history of a turn that has been queued for long looks as if its conversation had ended.
bool Router::queue_hides_conversations(const std::string& model, Time now) const {
  const Time long_ago = now - gate_.think_time();
  return std::ranges::any_of(queue_.entries(), [&](const auto& each) {
    const Turn& turn = each.second.turn;
    const bool is_admitted = turn.waited == Wait::cache;
    return each.second.prompt.model == model && !gate_.is_exempt(turn, each.second.prompt) &&
           (is_admitted || (turn.think_time && turn.arrived_at - *turn.think_time < long_ago));
  });
}

WaitingRoom::Held Router::unhold(Ticket ticket, Time now) {
  WaitingRoom::Held held = held_.take(ticket);
  units_.left_hold(held.prompt, held.reserved_tokens, now);
  return held;
}

// Anywhere else, a turn would evict a running conversation.
Homes Router::gate_homes(std::vector<ReplicaId> replicas, Time now) const {
  if (replicas.empty()) return {};
  return {.replicas = std::move(replicas), .awaited_until = now + home_wait_max()};
}

}  // namespace warmroute::core
