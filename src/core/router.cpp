#include "core/router.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace warmroute::core {

Router::Router(std::unique_ptr<Policy> policy, const RouterLimits& limits)
    : policy_(std::move(policy)), index_(limits.index_bytes_max) {
  set_limits(limits);
}

void Router::set_limits(const RouterLimits& limits) {
  limits_ = limits;
  units_.configure(limits.tenants, limits.queued_prefill_max, limits.in_flight_max);
  order_ = units_.has_tenants() ? &turns_ : &oldest_first_;
  index_.set_bytes_max(limits.index_bytes_max);
  kv_feeds_.set_bytes_max(limits.index_bytes_max);
}

Admission Router::submit(const Fingerprint& prompt, Time now) {
  const Ticket ticket = ++last_ticket_;
  if (ticket > 1) arrivals_.measure(1, now - last_arrival_, now);
  last_arrival_ = now;
  retry_budget_.note_request(limits_.retries, now);
  admit_waiting(now);
  switch (gather_candidates(prompt, {}, now)) {
    case Availability::room: return {.ticket = ticket, .grant = dispatch(ticket, prompt, placements_[ticket], now)};
    case Availability::nobody: return {.ticket = ticket, .refusal = Refusal::no_replica};
    case Availability::full: break;
  }
  order_->make_room_for(prompt, limits_.queue, *this, now);
  if (enqueue(ticket, prompt, now)) return {.ticket = ticket};
  units_.refused(prompt, now);
  return {.ticket = ticket, .refusal = Refusal::queue_full};
}

void Router::first_token(Ticket ticket, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return;
  Replica& replica = fleet_[found->second.pin.replica];
  replica.load.first_token(found->second.charge, now);
  replica.health.progressed(now);
  units_.first_token(found->second.tab, now);
  sharing_.first_token(ticket, now);
  admit_waiting(now);
}

void Router::finish(Ticket ticket, Outcome outcome, const Usage& usage, Time now) {
  if (outcome == Outcome::busy && queue_.entries().contains(ticket))
    units_.refused(queue_.entries().at(ticket).prompt, now);
  if (dequeue(ticket, now)) {
    if (requeued_.erase(ticket) > 0) admit_waiting(now);
    return;
  }
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return;
  release(found->second, outcome, usage, now);
  placements_.erase(found);
  admit_waiting(now);
}

Availability Router::gather_candidates(const Fingerprint& prompt, std::span<const ReplicaId> tried, Time now) {
  const auto serving = fleet_.serving(prompt);
  const auto was_tried = [&](ReplicaId id) { return std::ranges::find(tried, id) != tried.end(); };
  const auto proven = [&](ReplicaId id) {
    return fleet_[id].health.usable(now) && !fleet_[id].health.on_trial() && !was_tried(id);
  };
  // With no healthy replica left, our judgement is as likely to be wrong as all of them: try them anyway.
  const bool any_usable = std::ranges::any_of(serving, [&](ReplicaId id) { return fleet_[id].health.usable(now); });
  const bool any_proven = any_usable && std::ranges::any_of(serving, proven);

  candidates_.clear();
  bool any_full = false;
  for (const ReplicaId id : serving) {
    const Replica& replica = fleet_[id];
    if ((any_usable && !replica.health.usable(now)) || was_tried(id)) continue;
    if (any_proven && replica.health.on_trial() && replica.load.own_in_flight() > 0) continue;
    const bool full = is_full(id, /*for_retry=*/!tried.empty());
    any_full = any_full || full;
    if (!full) candidates_.push_back({.id = id, .replica = &replica, .cache = &index_.cache(id)});
  }
  if (!candidates_.empty()) {
    const bool had_its_turn = !tried.empty();
    return had_its_turn || order_->narrow(prompt, candidates_, now) ? Availability::room : Availability::full;
  }
  return any_full ? Availability::full : Availability::nobody;
}

// A request that waits for its retry keeps its place on the replica that failed it. Otherwise a replica that fails
// quickly would always have room, and swallow the queue. Retries ignore such places, or two could wait for each other.
bool Router::is_full(ReplicaId replica, bool for_retry) const {
  if (limits_.in_flight_max == 0) return false;
  const std::uint32_t in_flight = sharing_.counted_against(limits_.in_flight_max, fleet_[replica].load);
  if (in_flight >= limits_.in_flight_max) return true;
  const auto keeps_place = [replica](const auto& entry) { return entry.second.tried.back() == replica; };
  return !for_retry && in_flight + std::ranges::count_if(requeued_, keeps_place) >= limits_.in_flight_max;
}

Grant Router::dispatch(Ticket ticket, const Fingerprint& prompt, Placement& placement, Time now) {
  const Match& match = index_.match(prompt.blocks);
  std::span<const Reach> reach = match.reach;
  if (kv_feeds_.any()) reach = kv_feeds_.correct(prompt, reach, index_, fleet_, now);
  for (Candidate& candidate : candidates_) candidate.reach = reach[candidate.id];
  const Situation situation{.prompt = prompt,
                            .stretches = match.stretches,
                            .candidates = candidates_,
                            .hinted = hints_.find(prompt.hint),
                            .requests_per_second = arrivals_.last_per_second().value_or(0),
                            .now = now,
                            .any_speculative = fleet_.any_speculative(),
                            .unseen = sharing_.unseen(now)};
  const Choice choice = policy_->choose(situation);
  const Reason reason = prompt.pinned_to != 0 ? Reason::stored : choice.reason;
  const Decision decision{ticket, situation, reach, policy_->costs(), *choice.candidate, reason};
  if (observer_ != nullptr) observer_->placed(decision);
  sharing_.placed(decision);
  const Candidate& chosen = decision.chosen;
  charge(placement, decision, match.reach[chosen.id].held_bytes);

  Replica& replica = fleet_[chosen.id];
  const double token_bytes = prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token();
  const auto estimated_tokens = static_cast<std::uint32_t>(std::lround(chosen.reach.held_bytes / token_bytes));
  return {.replica = chosen.id,
          .reason = reason,
          .expected_cached_tokens = kv_feeds_.sent(ticket, prompt, replica).value_or(estimated_tokens)};
}

// `estimated_bytes` is what the index alone expects to be cached, so that it keeps learning beside KV events.
void Router::charge(Placement& placement, const Decision& decision, std::uint32_t estimated_bytes) {
  const Fingerprint& prompt = decision.situation.prompt;
  const Time now = decision.situation.now;
  const ReplicaId id = decision.chosen.id;
  Replica& replica = fleet_[id];
  replica.last_ticket = decision.ticket;
  // Engines list their base model first, and answer with it where a request names no model.
  if (replica.adapters.known() && std::ranges::count(replica.models | std::views::drop(1), prompt.model) > 0) {
    replica.adapters.use(prompt.model);
  }
  hints_.note(prompt.hint, id);
  placement.ticket = decision.ticket;
  placement.prompt = prompt.without_blocks();
  placement.prediction = {.prompt_bytes = prompt.size_bytes,
                          .held_bytes = estimated_bytes,
                          .footprint = index_.footprint(id),
                          .era = replica.learner.era()};
  replica.learner.note_sent(placement.prediction, index_.cache(id));
  placement.charge = replica.load.add(prompt.size_bytes, decision.chosen.reach.held_bytes, prompt.stream, now);
  placement.tab = units_.placed(prompt, decision.chosen, now);
  placement.pin = index_.pin(prompt.blocks, id, placement.charge.ready_at);
}

void Router::release(Placement& placement, Outcome outcome, const Usage& usage, Time now) {
  Replica& replica = fleet_[placement.pin.replica];
  if (outcome == Outcome::served) learn(placement, usage, now);
  if (KvFeed* feed = kv_feeds_.find(replica.id)) feed->ended(placement.ticket, outcome, usage, now);

  const bool left_after_prefill =
      placement.charge.prefilled || (!placement.charge.stream && now >= placement.charge.ready_at);
  const bool computed = outcome == Outcome::served || (outcome == Outcome::cancelled && left_after_prefill);
  index_.release(placement.pin, computed, replica.learner.output_bytes(usage), now);
  sharing_.ended(placement.ticket, outcome, computed, usage, now);
  replica.load.remove(placement.charge, now);
  units_.ended(placement.tab, replica, index_.cache(replica.id).slots(), outcome, usage, now);
  judge(placement, outcome, now);
}

void Router::learn(const Placement& placement, const Usage& usage, Time now) {
  if (placement.pin.last == nullptr) return;
  Replica& replica = fleet_[placement.pin.replica];
  replica.learner.read_reply(placement.prediction, usage, index_.cache(placement.pin.replica));
  replica.load.measure(placement.charge, usage, now);
}

void Router::judge(Placement& placement, Outcome outcome, Time now) {
  const ReplicaId id = placement.pin.replica;
  Replica& replica = fleet_[id];
  switch (outcome) {
    case Outcome::served:
      // An engine that can no longer generate may still answer GET /version.
      if (placement.prompt.size_bytes > 0) replica.health.served(now);
      for (const ReplicaId suspect : placement.suspects) fleet_[suspect].health.failed(now);
      break;
    case Outcome::errored: placement.suspects.push_back(id); break;
    case Outcome::broken: replica.health.failed(now); break;
    case Outcome::unreachable:
      replica.health.could_not_connect();
      replica.learner.doubt(index_.cache(id));
      break;
    case Outcome::rejected:
    case Outcome::busy:
    case Outcome::cancelled: break;
  }
}

}  // namespace warmroute::core
