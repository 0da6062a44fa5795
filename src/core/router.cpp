#include "core/router.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/plausible_usage.hpp"

namespace warmroute::core {

Router::Router(std::unique_ptr<Policy> policy, const RouterLimits& limits)
    : policy_(std::move(policy)), index_(limits.index_bytes_max) {
  set_limits(limits);
}

void Router::set_limits(const RouterLimits& limits) {
  limits_ = limits;
  units_.configure(limits.tenants, limits.queued_prefill_max, limits.in_flight_max);
  slo_.configure(limits.slo);
  splitter_.configure(limits.split, limits.slo);
  order_ = units_.has_tenants() ? &turns_ : &oldest_first_;
  index_.set_bytes_max(limits.index_bytes_max);
  kv_feeds_.set_bytes_max(limits.index_bytes_max);
}

Admission Router::submit(const Fingerprint& prompt, Time now) {
  const Ticket ticket = ++last_ticket_;
  if (prompt.is_prefill_leg) return place_prefill(ticket, prompt, now);
  if (ticket > 1) arrivals_.measure(1, now - last_arrival_, now);
  last_arrival_ = now;
  retry_budget_.note_request(limits_.retries, now);
  admit_waiting(now);
  if (fleet_.serving(prompt).empty()) return {.ticket = ticket, .refusal = Refusal::no_replica};
  const Survey seen = survey(prompt, now);
  const Turn turn = read_turn(prompt, seen.match, now);
  if (!prompt.blocks.empty() && prompt.pinned_to == 0) gate_.note_arrival(turn);
  if (!is_gated(prompt, turn, now)) return enter(ticket, prompt, turn, {}, seen, now);
  gate_.note_return(turn, !ConversationGate::is_warm(turn, most_held(seen.reach)), now);
  return pass_gate(ticket, prompt, turn, seen, now);
}

Router::Survey Router::survey(const Fingerprint& prompt, Time now) {
  const Match& match = index_.match(prompt.blocks);
  if (!kv_feeds_.any()) return {.match = match, .reach = match.reach};
  return {.match = match, .reach = kv_feeds_.correct(prompt, match.reach, index_, fleet_, now)};
}

// `homes` are the gate's, if it has any.
Admission Router::enter(Ticket ticket, const Fingerprint& prompt, const Turn& turn, Homes homes, const Survey& seen,
                        Time now) {
  const Availability availability = gather_candidates(prompt, {}, now);
  if (availability == Availability::nobody) return {.ticket = ticket, .refusal = Refusal::no_replica};
  const bool must_go_home = !homes.replicas.empty();
  if (!must_go_home && (any_full_ || availability == Availability::full)) homes = homes_of(prompt, seen.reach, now);
  if (availability == Availability::room) {
    const auto is_away = [&](const Candidate& each) { return std::ranges::count(homes.replicas, each.id) == 0; };
    const bool is_home_open = !homes.replicas.empty() && !std::ranges::all_of(candidates_, is_away);
    if (is_home_open && must_go_home) std::erase_if(candidates_, is_away);
    const bool waits_for_home = !is_home_open && now < homes.awaited_until && queue_.has_room(prompt, limits_.queue);
    if (!waits_for_home) return place(ticket, prompt, turn, seen, now);
  }
  if (turn.waited != Wait::cache) {  // one that was held has been accepted already
    order_->make_room_for(prompt, limits_.queue, *this, now);
    if (!queue_.has_room(prompt, limits_.queue)) return refuse(ticket, prompt, Refusal::queue_full, now);
  }
  enqueue(ticket, {.prompt = prompt, .turn = turn, .homes = std::move(homes)}, seen.reach, now);
  return {.ticket = ticket};
}

// A first attempt, on one of the candidates.
Admission Router::place(Ticket ticket, const Fingerprint& prompt, const Turn& turn, const Survey& seen, Time now) {
  rate_candidates(seen);
  if (limits_.slo.is_set() && turn.waited != Wait::cache && !meets_slo(prompt, turn, seen, now)) {
    return refuse(ticket, prompt, Refusal::too_slow, now);
  }
  const std::uint32_t held_bytes = most_held(seen.reach);
  Placement& placement = placements_[ticket];
  placement.turn = turn;
  const Grant grant = dispatch(ticket, prompt, placement, seen, now);
  gate_.note_placed(turn, prompt, grant.replica, held_bytes, sharing_.gateways(), now);
  return {.ticket = ticket, .grant = grant};
}

Admission Router::refuse(Ticket ticket, const Fingerprint& prompt, Refusal refusal, Time now) {
  if (refusal != Refusal::no_replica && prompt.pinned_to == 0) {
    (refusal == Refusal::no_cache ? refused_for_cache_at_ : refused_for_compute_at_) = now;
  }
  if (refusal != Refusal::no_replica) units_.refused(prompt, now);
  if (refusal == Refusal::too_slow || refusal == Refusal::no_cache) ++slo_refusals_;
  return {.ticket = ticket, .refusal = refusal};
}

void Router::rate_candidates(const Survey& seen) {
  for (Candidate& candidate : candidates_) candidate.reach = seen.reach[candidate.id];
}

void Router::first_token(Ticket ticket, Time now) {
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return;
  Replica& replica = fleet_[found->second.pin.replica];
  const bool is_first = !found->second.charge.prefilled;
  replica.load.first_token(found->second.charge, now);
  if (is_first && !found->second.help.is_split) slo_.note_first_token(replica.id, found->second.charge, now);
  if (is_first && found->second.help.timed_from) splitter_.note_first_token(found->second.help, replica, now);
  replica.health.progressed(now);
  replica.health.record.wrote(found->second.charge.sent_at);
  hints_.note(found->second.prompt.hint, replica.id);
  if (!found->second.prompt.is_prefill_leg) units_.first_token(found->second.unit_charge, now);
  sharing_.first_token(ticket, now);
  admit_waiting(now);
}

void Router::finish(Ticket ticket, Outcome outcome, const Usage& usage, Time now) {
  if (held_.entries().contains(ticket)) {
    unhold(ticket, now);
    return;
  }
  if (queue_.entries().contains(ticket)) {
    const WaitQueue::Entry entry = dequeue(ticket, now);
    if (outcome == Outcome::busy) refuse(ticket, entry.prompt, Refusal::queue_timeout, now);
    if (requeued_.erase(ticket) > 0) admit_waiting(now);
    return;
  }
  const auto found = placements_.find(ticket);
  if (found == placements_.end()) return;
  Placement& placement = found->second;
  release(placement, outcome, usage, now);
  outliers_.judge(placement.history, placement.prompt, now);
  placements_.erase(found);
  admit_waiting(now);
}

// The candidates have been rated.
Grant Router::dispatch(Ticket ticket, const Fingerprint& prompt, Placement& placement, const Survey& seen, Time now) {
  const Match& match = seen.match;
  if (any_suspect_) Outliers::pass_over_suspects(candidates_, prompt, ticket, !placement.tried.empty(), now);
  Outliers::prefer_witnesses(candidates_, placement.history, prompt);
  Situation situation{.prompt = prompt,
                      .stretches = match.stretches,
                      .candidates = candidates_,
                      .hinted = hints_.find(prompt.hint),
                      .requests_per_second = arrivals_.last_per_second().value_or(0),
                      .now = now,
                      .any_speculative = fleet_.any_speculative(),
                      .unseen = sharing_.unseen(now)};
  const bool may_get_help = splitter_.is_at_work();
  if (!placement.tried.empty()) placement.help = {};
  const Choice choice = may_get_help ? choose_with_help(situation, placement, seen) : policy_->choose(situation);
  const Reason reason = prompt.pinned_to != 0 ? Reason::stored : choice.reason;
  const Decision decision{ticket,
                          situation,
                          seen.reach,
                          policy_->costs(),
                          *choice.candidate,
                          reason,
                          placement.turn.waited,
                          placement.help.is_split};
  if (observer_ != nullptr) observer_->placed(decision);
  sharing_.placed(decision);
  const Candidate& chosen = decision.chosen;
  charge(placement, decision, match.reach[chosen.id].held_bytes);

  Replica& replica = fleet_[chosen.id];
  const double token_bytes = prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token();
  const auto held_tokens = static_cast<std::uint32_t>(std::lround(chosen.reach.held_bytes / token_bytes));
  const std::uint32_t estimated_tokens = held_tokens - (held_tokens % replica.learner.page_tokens());
  Grant grant{.replica = chosen.id,
              .reason = reason,
              .expected_cached_tokens = kv_feeds_.sent(ticket, prompt, replica).value_or(estimated_tokens),
              .last_resort = !replica.health.usable(now),
              .silence_is_habit = replica.health.record.silence_is_habit() && fleet_.serving(prompt).size() > 1};
  if (may_get_help) note_help(grant, placement, now);
  return grant;
}

// `estimated_bytes` is what the index alone expects to be cached, so that it keeps learning beside KV events.
void Router::charge(Placement& placement, const Decision& decision, std::uint32_t estimated_bytes) {
  const Fingerprint& prompt = decision.situation.prompt;
  const Time now = decision.situation.now;
  const ReplicaId id = decision.chosen.id;
  const Splitter::Help& help = placement.help;
  Replica& replica = fleet_[id];
  replica.last_ticket = decision.ticket;
  // Engines list their base model first, and answer with it where a request names no model.
  if (replica.adapters.known() && std::ranges::count(replica.models | std::views::drop(1), prompt.model) > 0) {
    replica.adapters.use(prompt.model);
  }
  const bool must_load = replica.loaded.lacks(prompt.model);  // and its cache went with it
  replica.loaded.use(prompt.model);
  replica.health.record.sent(now);
  placement.hint_was_new = hints_.note_if_new(prompt.hint, id);
  placement.ticket = decision.ticket;
  placement.prompt = prompt.without_blocks();
  placement.prediction = {.prompt_bytes = prompt.size_bytes,
                          .held_bytes = estimated_bytes,
                          .footprint = index_.footprint(id),
                          .era = replica.learner.era(),
                          .may_skip_cache = prompt.may_skip_cache || must_load || help.is_split || help.source};
  replica.learner.note_sent(placement.prediction, index_.cache(id));
  placement.charge = help.is_split
                         ? replica.load.add_decoding(prompt.size_bytes, prompt.stream, now, std::max(now, help.due_at))
                         : replica.load.add(prompt.size_bytes, decision.chosen.reach.held_bytes + help.moved_bytes,
                                            prompt.stream, now);
  slo_.note_placed(replica, placement.charge, now);
  if (!prompt.is_prefill_leg) placement.unit_charge = units_.placed(prompt, decision.chosen, now);
  placement.pin = index_.pin(prompt.blocks, id, placement.charge.ready_at);
}

void Router::release(Placement& placement, Outcome outcome, const Usage& reported, Time now) {
  Usage usage = plausible(reported, usage_bounds(placement.prompt), now - placement.charge.sent_at);
  Replica& replica = fleet_[placement.pin.replica];
  // Such a count is the tenant's, and says nothing of this replica's cache.
  const auto billed_cached_tokens = usage.cached_tokens;
  if (placement.help.is_split || placement.is_resumed) usage.cached_tokens.reset();
  if (outcome == Outcome::served && !placement.is_resumed) learn(placement, usage, now);
  if (KvFeed* feed = kv_feeds_.find(replica.id)) feed->ended(placement.ticket, outcome, usage, now);

  const bool left_after_prefill =
      placement.charge.prefilled || (!placement.charge.stream && now >= placement.charge.ready_at);
  const bool computed = outcome == Outcome::served || (outcome == Outcome::cancelled && left_after_prefill);
  if (computed) {
    hints_.note(placement.prompt.hint, replica.id);
  } else if (did_no_work(outcome) && !placement.charge.prefilled) {
    replica.learner.take_back(placement.prediction);
    if (placement.hint_was_new) hints_.forget(placement.prompt.hint, replica.id);
  }
  note_outcome(placement, outcome, reported.silent, now);
  // Warming would send a shorter prefix again and again.
  const bool kept =
      computed && (placement.prompt.pinned_to != 0 || replica.learner.fills_a_page(placement.prompt.size_bytes, usage));
  index_.release(placement.pin, kept, replica.learner.output_bytes(usage), now);
  sharing_.ended(placement.ticket, outcome, kept, usage, now);
  replica.load.remove(placement.charge, now);
  if (placement.prompt.is_prefill_leg) return;
  usage.cached_tokens = billed_cached_tokens;
  units_.ended(placement.unit_charge, replica, index_.cache(replica.id).slots(), outcome, usage, now);
}

void Router::learn(const Placement& placement, const Usage& usage, Time now) {
  if (placement.pin.last == nullptr) return;
  Replica& replica = fleet_[placement.pin.replica];
  replica.learner.read_reply(placement.prediction, usage, index_.cache(placement.pin.replica));
  replica.load.measure(placement.charge, usage, now);
  slo_.note_served(replica, placement.charge, usage, now);
  if (placement.prompt.is_prefill_leg) splitter_.count_split();
  if (fleet_.has_roles()) splitter_.note_served(replica, placement.charge, usage, now);
  if (!placement.turn.think_time || !usage.cached_tokens || usage.prompt_tokens.value_or(0) == 0) return;
  const Prediction& expected = placement.prediction;
  const std::uint64_t found_tokens =
      std::min(*usage.cached_tokens + replica.learner.page_tokens(), *usage.prompt_tokens);
  const auto found_bytes = static_cast<std::uint32_t>(found_tokens * expected.prompt_bytes / *usage.prompt_tokens);
  gate_.note_shortfall(placement.turn, placement.prompt, replica.id, expected.held_bytes, found_bytes,
                       sharing_.gateways(), now);
}

void Router::note_outcome(Placement& placement, Outcome outcome, bool silent, Time now) {
  Replica& replica = fleet_[placement.pin.replica];
  History::Place place{.replica = replica.id, .key = replica.key, .sent_at = placement.charge.sent_at};
  if (outcome == Outcome::served) {
    outliers_.note_served(placement.history, place, placement.prompt, silent, now);
    return;
  }
  if (outcome == Outcome::cancelled) {
    placement.history = {};  // nobody will know what a sibling would have made of it
    return;
  }
  place.held_prefix = prefix_at(PrefixIndex::blocks_of(placement.pin), placement.prediction.held_bytes);
  outliers_.note_failure(placement.history, place, outcome, placement.prompt, now);
  if (outcome != Outcome::unreachable) return;
  replica.health.could_not_connect();
  replica.learner.mark_stale(index_.cache(replica.id));
}

}  // namespace warmroute::core
