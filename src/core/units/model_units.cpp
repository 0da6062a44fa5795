#include "core/units/model_units.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double first_output_tokens = 100;  // expected of a tenant that has had no reply yet
constexpr double output_memory = 0.1;
constexpr double unread_prompt_bytes_max = 32'000;  // a larger body that we cannot read is likely to be media
constexpr double engine_batch_max = 256;            // the usual default of engines
constexpr double batch_yield = 0.3;
constexpr double top_claim_yield = 0.15;
constexpr Duration top_claim_memory = 10s;
constexpr Duration interactive_memory = 10min;
constexpr double wanted_utilisation = 0.8;
constexpr double wanted_replicas_max = 1e6;

// What the reply says, and our expectation where it is silent.
Tokens tokens_used(const Tokens& expected, Outcome outcome, const Usage& usage) {
  // A client that leaves has still had the work. A failure is not the tenant's to pay.
  if (outcome != Outcome::served && outcome != Outcome::cancelled) return {};
  const double expected_prompt = expected.uncached + expected.cached;
  const double prompt = usage.prompt_tokens ? *usage.prompt_tokens : expected_prompt;
  const double trusted = expected_prompt > 0 ? prompt * expected.cached / expected_prompt : 0;
  const double cached = std::min(prompt, usage.cached_tokens ? *usage.cached_tokens : trusted);
  return {.uncached = prompt - cached,
          .cached = cached,
          .output = static_cast<double>(usage.output_tokens.value_or(usage.output_events))};
}

void count_reply(TenantUse& use, const Usage& usage) {
  const std::uint32_t prompt_tokens = usage.prompt_tokens.value_or(0);
  const std::uint32_t cached_tokens = std::min(usage.cached_tokens.value_or(0), prompt_tokens);
  use.prompt_tokens += prompt_tokens;
  use.cached_tokens += cached_tokens;
  use.output_tokens += usage.output_tokens.value_or(0);
  if (usage.cached_tokens) ++use.replies_with_cached_count;
}

double token_bytes_of(const Fingerprint& prompt, const Replica& replica) {
  return prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token();
}

}  // namespace

void TenantUse::add(const TenantUse& more) {
  weighted_tokens += more.weighted_tokens;
  requests += more.requests;
  refused += more.refused;
  prompt_tokens += more.prompt_tokens;
  cached_tokens += more.cached_tokens;
  output_tokens += more.output_tokens;
  replies_with_cached_count += more.replies_with_cached_count;
  replica_seconds_saved += more.replica_seconds_saved;
}

void ModelUnits::configure(std::span<const Share> shares, Duration prefill_max, std::uint32_t in_flight_max) {
  prefill_max_ = prefill_max;
  in_flight_max_ = in_flight_max;
  queue_.configure(shares);
  auto known = std::exchange(accounts_, {});
  sold_ = 0;
  for (const Share& share : shares) {
    accounts_[share.tenant] = known[share.tenant];
    accounts_[share.tenant].units = share.units;
    if (share.sold) sold_ += share.units;
  }
}

void ModelUnits::add_replica(ReplicaId replica) {
  if (replica >= fullness_.size()) fullness_.resize(replica + 1);
  fullness_[replica] = {};
}

void ModelUnits::observe(const Replica& replica, const EngineReport& report, Time now) {
  fullness_[replica.id].read_report(report, replica.load, prefill_max_, now);
  price_hits(replica);
}

bool ModelUnits::has_room(const Replica& replica, Time now) const {
  return fullness_[replica.id].level(replica.load, prefill_max_, now) == Fullness::Level::room;
}

bool ModelUnits::narrow(Hash tenant, std::vector<Candidate>& candidates, Time now) const {
  // An interactive request waits behind all that is in the engine, so batch leaves it most of the room.
  const bool yields = is_outranked(tenant, now) && !queue_.batch_is_due();
  const Duration prefill_max = yields ? prefill_max_ / 4 : prefill_max_;
  bool any_room = false;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    const auto level = fullness_[candidate.id].level(candidate.replica->load, prefill_max, now);
    any_room = any_room || level == Fullness::Level::room;
    return level == Fullness::Level::overfull;
  });
  return any_room;
}

void ModelUnits::queued(Ticket ticket, const Fingerprint& prompt, std::span<const Reach> reach, const Fleet& fleet,
                        Time now) {
  const auto serving = fleet.serving(prompt);
  const auto held = [reach](ReplicaId id) { return reach[id].held_bytes; };
  const ReplicaId best = std::ranges::max(serving, {}, held);
  const FairQueue::Waiter waiter{
      .weighted_tokens = meter_.weights().weigh(expect(prompt, held(best), token_bytes_of(prompt, fleet[best]))),
      .body_bytes = prompt.body_bytes};
  // Or a tenant could pass its cap by all that fits in the queue.
  charge(prompt.tenant, waiter.weighted_tokens, now);
  queue_.push(prompt.tenant, ticket, waiter);
}

void ModelUnits::left_queue(Ticket ticket, const Fingerprint& prompt, Time now) {
  charge(prompt.tenant, -queue_.erase(prompt.tenant, ticket).weighted_tokens, now);
}

void ModelUnits::refused(const Fingerprint& prompt, Time now) {
  refused_.add(meter_.weights().weigh(expect(prompt, 0, nominal_bytes_per_token)), now);
  Account* account = account_of(prompt.tenant);
  if (account == nullptr) return;
  ++account->use.refused;
  ++new_use_[prompt.tenant].refused;
  if (const double own = claim(prompt.tenant, now); own >= top_claim_ || now > top_claim_until_) {
    top_claim_ = own;
    top_claim_until_ = now + top_claim_memory;
  }
}

double ModelUnits::held(const Fingerprint& prompt, Time now) {
  Account* account = account_of(prompt.tenant);
  if (account == nullptr) return 0;
  ++account->use.queued;
  const double weighted_tokens = meter_.weights().weigh(expect(prompt, 0, nominal_bytes_per_token));
  charge(prompt.tenant, weighted_tokens, now);
  return weighted_tokens;
}

void ModelUnits::left_hold(const Fingerprint& prompt, double weighted_tokens, Time now) {
  if (weighted_tokens == 0) return;
  charge(prompt.tenant, -weighted_tokens, now);
  Account* account = account_of(prompt.tenant);
  if (account != nullptr && account->use.queued > 0) --account->use.queued;
}

double ModelUnits::claim(Hash tenant, Time now) const {
  const auto found = accounts_.find(tenant);
  return found == accounts_.end() ? 0 : found->second.recent.units(now) / found->second.units;
}

double ModelUnits::rank(Hash tenant, Time now) const {
  const double own = claim(tenant, now);
  return (queue_.is_batch(tenant) ? 1 : 0) + (own / (1 + own));
}

double ModelUnits::yield(Hash tenant, Time now) const {
  if (tenant == 0) return 0;
  if (is_outranked(tenant, now)) return batch_yield;
  if (now > top_claim_until_ || top_claim_ == 0) return 0;
  return top_claim_yield * std::min(1.0, claim(tenant, now) / top_claim_);
}

ModelUnits::UnitCharge ModelUnits::placed(const Fingerprint& prompt, const Candidate& chosen, Time now) {
  UnitCharge unit_charge{.mark = meter_.sent(chosen.id, now),
                         .tenant = has_tenants() ? prompt.tenant : 0,
                         .expected = expect(prompt, chosen.reach.held_bytes, token_bytes_of(prompt, *chosen.replica))};
  if (!prompt.stream && prompt.size_bytes > 0) first_token(unit_charge, now);
  if (unit_charge.tenant == 0) return unit_charge;
  if (!queue_.is_batch(unit_charge.tenant)) interactive_until_ = now + interactive_memory;
  if (!prompt.stream) {
    const Load& load = chosen.replica->load;
    const double speed =
        meter_.tokens_per_second().value_or(load.work_per_second() / chosen.replica->learner.bytes_per_token());
    fullness_[chosen.id].add_plain(unit_charge.expected.uncached / speed, load, prefill_max_,
                                   is_outranked(unit_charge.tenant, now), now);
  }
  unit_charge.charged = meter_.weights().weigh(unit_charge.expected);
  queue_.start(unit_charge.tenant, unit_charge.charged);
  charge(unit_charge.tenant, unit_charge.charged, now);
  return unit_charge;
}

void ModelUnits::ended(const UnitCharge& unit_charge, const Replica& replica, std::uint32_t slots, Outcome outcome,
                       const Usage& usage, Time now) {
  const bool served = outcome == Outcome::served;
  const Tokens used = tokens_used(unit_charge.expected, outcome, usage);
  if (served && (usage.prompt_tokens || used.output > 0)) {
    meter_.served(unit_charge.mark, used.output, full_batch(replica, slots, used), now);
  }
  const double weighted_tokens = settle(unit_charge, used, now);
  if (unit_charge.tenant == 0) return;

  if (outcome == Outcome::busy) fullness_[replica.id].turned_away(now);
  TenantUse use{.weighted_tokens = weighted_tokens, .requests = served ? 1U : 0U};
  count_reply(use, usage);
  new_use_[unit_charge.tenant].add(use);  // even if a reload has just dropped the tenant
  if (use.cached_tokens > 0) unpriced_tokens_[unit_charge.tenant] += use.cached_tokens;
  price_hits(replica);
  Account* account = account_of(unit_charge.tenant);
  if (account == nullptr) return;
  account->recent.add(weighted_tokens, now);
  account->use.add(use);
  if (!served || used.output == 0) return;
  account->usual_output_tokens =
      std::lerp(account->usual_output_tokens.value_or(used.output), used.output, output_memory);
}

void ModelUnits::price_hits(const Replica& replica) {
  if (const auto bytes_per_second = replica.load.prefill_bytes_per_second())
    token_seconds_ = replica.learner.bytes_per_token() / *bytes_per_second;
  if (token_seconds_ == 0) return;
  for (const auto& [tenant, tokens] : std::exchange(unpriced_tokens_, {})) {
    const double seconds = static_cast<double>(tokens) * token_seconds_;
    new_use_[tenant].replica_seconds_saved += seconds;
    if (Account* account = account_of(tenant)) account->use.replica_seconds_saved += seconds;
  }
}

void ModelUnits::ended_elsewhere(const UnitCharge& unit_charge, Outcome outcome, const Usage& usage, Time now) {
  settle(unit_charge, tokens_used(unit_charge.expected, outcome, usage), now);
}

ModelUnits::UnitCharge ModelUnits::placed_long_ago(const Fingerprint& prompt, const Candidate& chosen) {
  return {.tenant = has_tenants() ? prompt.tenant : 0,
          .expected = expect(prompt, chosen.reach.held_bytes, token_bytes_of(prompt, *chosen.replica))};
}

void ModelUnits::ended_long_ago(const UnitCharge& unit_charge, Outcome outcome, const Usage& usage, Time at) {
  charge(unit_charge.tenant, meter_.weights().weigh(tokens_used(unit_charge.expected, outcome, usage)), at);
}

// Replaces the charge that was expected with the true one, which it returns.
double ModelUnits::settle(const UnitCharge& unit_charge, const Tokens& used, Time now) {
  meter_.ended(unit_charge.mark, now);
  const double weighted_tokens = meter_.weights().weigh(used);
  served_.add(weighted_tokens, now);
  if (unit_charge.tenant == 0) return weighted_tokens;
  queue_.correct(unit_charge.tenant, weighted_tokens - unit_charge.charged);
  charge(unit_charge.tenant, weighted_tokens - unit_charge.charged, now);
  return weighted_tokens;
}

TenantUse ModelUnits::use_of(Hash tenant, Time now) const {
  const auto account = accounts_.find(tenant);
  if (account == accounts_.end()) return {};
  TenantUse use = account->second.use;
  use.units = account->second.recent.units(now);
  use.queued += queue_.waiting(tenant);
  return use;
}

PoolUnits ModelUnits::totals(const Fleet& fleet, Time now) const {
  double usable = 0;
  double paced = 0;
  double paces = 0;
  double backlog = queue_.waiting_tokens();
  for (const ReplicaId id : fleet.active()) {
    const Replica& replica = fleet[id];
    if (replica.health.usable(now)) ++usable;
    backlog += replica.load.queued_work(now) / replica.learner.bytes_per_token();
    const double pace = replica.load.prefill_pace().last_per_second().value_or(0);
    paces += pace / replica.learner.bytes_per_token();
    if (pace > 0) ++paced;
  }
  PoolUnits units{.weights = meter_.weights(),
                  .used = served_.units(now),
                  .sold = sold_,
                  .wanted_replicas = std::max(1U, static_cast<std::uint32_t>(fleet.active().size()))};
  const double tokens_per_second = meter_.tokens_per_second().value_or(paced > 0 ? paces / paced : 0);
  if (tokens_per_second == 0) return units;

  // Deep queues in the engines make them look slow, but they can do at least what they have just done.
  const double shown_units = units.used / static_cast<double>(std::max<std::size_t>(fleet.size(), 1));
  const double replica_units = std::max(tokens_per_second * to_seconds(1min) / tokens_per_unit, shown_units);
  units.capacity = usable * replica_units;
  // Replicas that run out of memory or reach max_in_flight have less to give than their speed says.
  const double unmet = refused_.units(now) + (backlog / tokens_per_unit);
  const double by_speed = (units.used + unmet) / (wanted_utilisation * replica_units);
  const bool falls_short = refused_.units(now) > 0 || queue_.waiting_tokens() > 0;
  const double by_shortfall = falls_short ? std::round(usable * (1 + (unmet / std::max(units.used, unmet)))) : 0;
  units.wanted_replicas =
      static_cast<std::uint32_t>(std::clamp(std::max(std::ceil(by_speed), by_shortfall), 1.0, wanted_replicas_max));
  return units;
}

ModelUnits::Account* ModelUnits::account_of(Hash tenant) {
  if (tenant == 0) return nullptr;
  const auto found = accounts_.find(tenant);
  return found == accounts_.end() ? nullptr : &found->second;
}

Tokens ModelUnits::expect(const Fingerprint& prompt, double held_bytes, double token_bytes) {
  if (prompt.size_bytes == 0) {
    return {.uncached = std::min<double>(prompt.body_bytes, unread_prompt_bytes_max) / token_bytes};
  }
  const Account* account = account_of(prompt.tenant);
  return {.uncached = std::max(0.0, prompt.size_bytes - held_bytes) / token_bytes,
          .cached = held_bytes / token_bytes,
          .output = account == nullptr ? 0 : account->usual_output_tokens.value_or(first_output_tokens)};
}

void ModelUnits::charge(Hash tenant, double weighted_tokens, Time now) {
  if (tenant != 0 && charges_ != nullptr) charges_->charge(tenant, weighted_tokens, now);
}

double ModelUnits::full_batch(const Replica& replica, std::uint32_t slots, const Tokens& tokens) const {
  const double fitting = replica.learner.capacity_tokens() / (tokens.uncached + tokens.cached + tokens.output + 1);
  const double batch = slots > 0 ? slots : std::clamp(fitting, 1.0, engine_batch_max);
  return in_flight_max_ > 0 ? std::min<double>(batch, in_flight_max_) : batch;
}

}  // namespace warmroute::core
