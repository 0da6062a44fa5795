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
  index_.set_bytes_max(limits.index_bytes_max);
  kv_feeds_.set_bytes_max(limits.index_bytes_max);
}

ReplicaId Router::add_replica(std::string_view identity) {
  const ReplicaId id = fleet_.add(identity);
  index_.reserve_replicas(fleet_.size());
  units_.add_replica(id);
  fleet_[id].learner.start(index_.cache(id));
  index_.cache(id).reset_peak();
  return id;
}

void Router::set_membership(ReplicaId replica, Replica::Membership membership) {
  fleet_.set_membership(replica, membership);
  if (membership != Replica::Membership::removed) return;
  fleet_[replica].learner.forget(index_.cache(replica));
  kv_feeds_.stop(replica);
}

void Router::observe(ReplicaId replica, Probe probe, Time now) {
  fleet_[replica].health.probed(probe, now);
  if (probe == Probe::passed) fleet_.note_up(replica);
  if (probe == Probe::unreachable) fleet_[replica].learner.forget(index_.cache(replica));
  admit_waiting(now);
}

void Router::observe(ReplicaId replica, const EngineReport& report, Time now) {
  Load& load = fleet_[replica].load;
  load.read_report(report, now);
  fleet_[replica].adapters.read_report(report);
  fleet_[replica].learner.read_report(report, load.shared_with_others(now), index_.cache(replica), now);
  units_.observe(fleet_[replica], report, now);
}

void Router::observe_models(ReplicaId replica, std::vector<std::string> models, std::vector<std::string> aliases) {
  fleet_.set_models(replica, std::move(models), std::move(aliases));
}

void Router::heed_kv_feed(ReplicaId replica) {
  const auto upset = kv_feeds_.find(replica)->take_upset();
  if (upset == KvFeed::Upset::doubt) fleet_[replica].learner.doubt(index_.cache(replica));
  if (upset == KvFeed::Upset::forget) fleet_[replica].learner.forget(index_.cache(replica));
}

void Router::hear(const News& news, Time now) {
  sharing_.hear(news, observer_, now);
  admit_waiting(now);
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
  if (units_.has_tenants() && prompt.tenant != 0) displace_for(prompt, now);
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
  if (units_.has_tenants()) admit_waiting(now);
}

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

void Router::tick(Time now) {
  admit_waiting(now);
  while (waiting() > 0 && queue_.entries().begin()->second.deadline <= now) {
    const Ticket ticket = queue_.entries().begin()->first;
    const bool kept_a_place = requeued_.contains(ticket);
    refuse_waiting(ticket, Refusal::queue_timeout, now);
    if (kept_a_place) admit_waiting(now);
  }
}

Router::Availability Router::gather_candidates(const Fingerprint& prompt, std::span<const ReplicaId> tried, Time now) {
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
    // A retry has had its turn, and the gateway's own requests need none.
    const bool needs_turn = units_.has_tenants() && prompt.tenant != 0 && tried.empty();
    return !needs_turn || units_.narrow(prompt.tenant, candidates_, now) ? Availability::room : Availability::full;
  }
  return any_full ? Availability::full : Availability::nobody;
}

// A request that waits for its retry keeps its place on the replica that failed it. Otherwise a replica that fails
// quickly would always have room, and swallow the queue. Retries ignore such places, or two could wait for each other.
bool Router::is_full(ReplicaId replica, bool for_retry) const {
  if (limits_.in_flight_max == 0) return false;
  const Load& load = fleet_[replica].load;
  // A gateway sees its own requests end first, and would take every place again. So each is sure of its share.
  const bool has_its_share = load.own_in_flight() >= std::max(1U, limits_.in_flight_max / sharing_.gateways());
  const std::uint32_t in_flight = has_its_share ? load.in_flight() : load.own_in_flight();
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
                            .unseen_work = sharing_.unseen_work(now)};
  const Choice choice = policy_->choose(situation);
  const Reason reason = prompt.pinned_to != 0 ? Reason::stored : choice.reason;
  const Decision decision{ticket, situation, reach, policy_->costs(), *choice.candidate, reason};
  if (observer_ != nullptr) observer_->placed(decision);
  sharing_.placed(decision);

  const ReplicaId id = choice.candidate->id;
  const std::uint32_t held_bytes = choice.candidate->reach.held_bytes;
  Replica& replica = fleet_[id];
  replica.last_ticket = ticket;
  // Engines list their base model first, and answer with it where a request names no model.
  if (replica.adapters.known() && std::ranges::count(replica.models | std::views::drop(1), prompt.model) > 0) {
    replica.adapters.use(prompt.model);
  }
  hints_.note(prompt.hint, id);
  placement.ticket = ticket;
  placement.prompt = prompt.without_blocks();
  placement.prediction = {.prompt_bytes = prompt.size_bytes,
                          .held_bytes = match.reach[id].held_bytes,  // the estimate, which keeps learning beside events
                          .footprint = index_.footprint(id),
                          .era = replica.learner.era()};
  replica.learner.note_sent(placement.prediction, index_.cache(id));
  placement.charge = replica.load.add(prompt.size_bytes, held_bytes, prompt.stream, now);
  placement.tab = units_.placed(prompt, *choice.candidate, now);
  placement.pin = index_.pin(prompt.blocks, id, placement.charge.ready_at);

  const double token_bytes = prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token();
  const auto estimated_tokens = static_cast<std::uint32_t>(std::lround(held_bytes / token_bytes));
  return {.replica = id,
          .reason = reason,
          .expected_cached_tokens = kv_feeds_.sent(ticket, prompt, replica).value_or(estimated_tokens)};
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

void Router::admit_waiting(Time now) {
  if (units_.has_tenants()) {
    admit_by_turns(now);
    return;
  }
  std::vector<std::string_view> full_models;
  for (auto next = queue_.entries().begin(); next != queue_.entries().end();) {
    const auto& [ticket, entry] = *next++;
    if (std::ranges::find(full_models, entry.prompt.model) != full_models.end()) continue;
    const auto tried = tried_by(ticket);
    const auto availability = gather_candidates(entry.prompt, tried, now);
    if (availability == Availability::full) {
      if (!tried.empty() || entry.prompt.is_confined())
        continue;  // those behind it may use the replicas that it may not
      if (fleet_.serving(entry.prompt).size() == fleet_.active().size()) return;
      full_models.emplace_back(entry.prompt.model);
      continue;
    }
    end_wait(ticket, entry.prompt, availability, now);
  }
}

bool Router::enqueue(Ticket ticket, const Fingerprint& prompt, Time now) {
  if (!queue_.push(ticket, prompt, limits_.queue, now)) return false;
  std::span<const Reach> reach;
  if (units_.has_tenants()) reach = look_up(prompt.blocks).reach;
  units_.queued(ticket, prompt, reach, fleet_, now);
  return true;
}

bool Router::dequeue(Ticket ticket, Time now) {
  const auto found = queue_.entries().find(ticket);
  if (found == queue_.entries().end()) return false;
  units_.left_queue(ticket, found->second.prompt, now);
  return queue_.erase(ticket);
}

std::span<const ReplicaId> Router::tried_by(Ticket waiting) const {
  const auto earlier = requeued_.find(waiting);
  return earlier == requeued_.end() ? std::span<const ReplicaId>() : earlier->second.tried;
}

void Router::end_wait(Ticket ticket, const Fingerprint& prompt, Availability availability, Time now) {
  if (availability == Availability::nobody) {
    refuse_waiting(ticket, Refusal::no_replica, now);
    return;
  }
  placements_.insert(requeued_.extract(ticket));
  admissions_.push_back({.ticket = ticket, .grant = dispatch(ticket, prompt, placements_[ticket], now)});
  dequeue(ticket, now);
}

void Router::refuse_waiting(Ticket ticket, Refusal refusal, Time now) {
  if (refusal != Refusal::no_replica) units_.refused(queue_.entries().at(ticket).prompt, now);
  admissions_.push_back({.ticket = ticket, .refusal = refusal});
  requeued_.erase(ticket);
  dequeue(ticket, now);
}

}  // namespace warmroute::core
