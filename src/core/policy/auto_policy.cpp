#include "core/policy/auto_policy.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double queue_weight = 10;
constexpr double copy_weight = 5;
constexpr double pace_noise = 1.2;
constexpr double tolerated_decode_slowness = 2;
constexpr double decode_jitter_seconds = 0.02;
constexpr double tie_margin = 1.02;
constexpr double hinted_load_max = 1.25;
constexpr double hinted_requests_extra = 4;
constexpr double hinted_wait_seconds_max = 1;
// Hits have paid for another copy of a prefix once each existing copy has served this many branches.
constexpr std::uint32_t branches_per_copy = 4;

double credit_bytes(const Reach& reach) { return reach.held_bytes + 0.5 * (reach.hoped_bytes - reach.held_bytes); }

// The mean of the values that are known, which are those above 0.
class Mean {
 public:
  void add(double value) {
    sum_ += value;
    count_ += value > 0 ? 1 : 0;
  }
  [[nodiscard]] double value() const { return count_ > 0 ? sum_ / count_ : 0; }

 private:
  double sum_ = 0;
  double count_ = 0;
};

struct FleetView {
  double best_credit_bytes = 0;
  double mean_in_flight = 0;
  double requests_per_byte = 0;  // of the prompts in flight
  double prefill_per_second = 0;
  double decode_per_second = 0;
  double output_tokens = 0;
};

FleetView survey(const Situation& situation) {
  double best_credit_bytes = 0;
  double in_flight = 0;
  double running_bytes = 0;
  Mean prefill;
  Mean decode;
  Mean output;
  for (const Candidate& candidate : situation.candidates) {
    const Load& load = candidate.replica->load;
    best_credit_bytes = std::max(best_credit_bytes, credit_bytes(candidate.reach));
    in_flight += load.in_flight();
    running_bytes += static_cast<double>(load.running_bytes());
    prefill.add(load.prefill_pace().per_second(situation.now));
    decode.add(load.decode_pace().per_second(situation.now));
    output.add(load.decode_pace().mean_work());
  }
  return {.best_credit_bytes = best_credit_bytes,
          .mean_in_flight = in_flight / static_cast<double>(situation.candidates.size()),
          .requests_per_byte = in_flight / std::max(running_bytes, 1.0),
          .prefill_per_second = prefill.value(),
          .decode_per_second = decode.value(),
          .output_tokens = output.value()};
}

// How many times longer than the fleet's mean this replica takes over a prefill.
double slowness(const Load& load, const FleetView& fleet, Time now) {
  const double rate = load.prefill_pace().per_second(now);
  if (rate == 0) return 1;
  const double ratio = fleet.prefill_per_second / rate;
  return ratio > pace_noise || ratio < 1 / pace_noise ? ratio : 1;
}

// The time that a reply would lose on a replica that decodes far more slowly than the rest, as prefill work.
double decode_lag(const Load& load, const FleetView& fleet, Time now) {
  const double rate = load.decode_pace().per_second(now);
  if (rate == 0) return 0;
  const double seconds_per_token =
      (1 / rate) - (tolerated_decode_slowness / fleet.decode_per_second) - decode_jitter_seconds;
  return std::max(0.0, seconds_per_token) * fleet.output_tokens * fleet.prefill_per_second;
}

// A new branch off a prefix that carries more traffic than its holders should is the time to copy that prefix: the
// branch has no history to lose yet. Returns the prefix's length, or 0.
double prefix_to_spread(const Situation& situation, double best_credit_bytes) {
  const auto last = std::ranges::lower_bound(situation.stretches, best_credit_bytes, {}, &Stretch::end_bytes);
  if (last == situation.stretches.end() || last->branches < branches_per_copy) return 0;
  const auto copies = static_cast<double>(std::ranges::count_if(
      situation.candidates, [&](const Candidate& candidate) { return candidate.reach.held_bytes >= last->end_bytes; }));
  const double copies_wanted = last->traffic_share * static_cast<double>(situation.candidates.size());
  return last->branches >= branches_per_copy * copies && copies_wanted > copies + 0.5 ? best_credit_bytes : 0;
}

// The cost of computing the bytes in [from, to) again. It is shared among the requests that use them, so a hot prefix
// spreads while a conversation stays home. Bytes that are still being computed are better waited for.
double copy_cost(const Situation& situation, double from_bytes, double to_bytes, double cost_per_byte) {
  double cost = 0;
  for (const Stretch& stretch : situation.stretches) {
    const double bytes = std::min<double>(stretch.end_bytes, to_bytes) - from_bytes;
    if (bytes <= 0) continue;
    const double weight = cost_per_byte + (stretch.first_ready_at > situation.now ? queue_weight + cost_per_byte : 0);
    cost += bytes * weight / (1 + stretch.in_flight);
    from_bytes += bytes;
  }
  return cost;
}

// An engine with slots makes a request wait for a free one.
double slot_wait(const Candidate& candidate, const FleetView& fleet) {
  const std::uint32_t slots = candidate.cache->slots();
  if (slots == 0 || candidate.in_flight() < slots || fleet.decode_per_second == 0) return 0;
  const double reply_seconds = fleet.output_tokens / fleet.decode_per_second;
  return (candidate.in_flight() - slots + 1) * reply_seconds / slots * fleet.prefill_per_second;
}

// There, a new prompt also overwrites a whole slot. The more recently that was used, the likelier it is to be missed.
double slot_loss(const Situation& situation, const Candidate& candidate, double new_bytes) {
  const std::uint32_t slots = candidate.cache->slots();
  if (slots == 0) return 0;
  const auto last_slot_depth = static_cast<std::uint64_t>((slots - 0.5) * situation.prompt.size_bytes);
  const auto last_use = candidate.cache->last_use_at(last_slot_depth);
  if (!last_use) return 0;
  // Each slot's user should be back about once in as many requests as the fleet has slots.
  const auto patience = static_cast<double>(slots * situation.candidates.size());
  const double requests_since = to_seconds(situation.now - *last_use) * situation.requests_per_second;
  return 2 * new_bytes * std::exp(-requests_since / (2 * patience));
}

// A session key outranks small differences in cost, but not a longer prefix elsewhere, and not overload.
bool follows_hint(const Situation& situation, const Candidate& hinted, const Candidate& cheapest,
                  const FleetView& fleet) {
  if (credit_bytes(hinted.reach) < credit_bytes(cheapest.reach)) return false;
  if (hinted.in_flight() > (hinted_load_max * fleet.mean_in_flight) + hinted_requests_extra) return false;
  const Load& load = hinted.replica->load;
  const double longer_queue = load.queued_work(situation.now) - cheapest.replica->load.queued_work(situation.now);
  return longer_queue <= hinted_wait_seconds_max * load.work_per_second() &&
         decode_lag(load, fleet, situation.now) == 0;
}

Reason reason_for(const Situation& situation, const Candidate& chosen, double best_credit_bytes, bool spreading) {
  if (situation.prompt.blocks.empty()) return Reason::load;
  if (credit_bytes(chosen.reach) < best_credit_bytes) return spreading ? Reason::spread : Reason::spill;
  return chosen.reach.held_bytes > 0 ? Reason::warm : Reason::cold;
}

}  // namespace

Choice AutoPolicy::choose(const Situation& situation) {
  const FleetView fleet = survey(situation);
  const double free_bytes = prefix_to_spread(situation, fleet.best_credit_bytes);
  const double cost_per_copied_byte = queue_weight + (copy_weight * fleet.mean_in_flight);

  costs_.clear();
  double last_credit = -1;  // most candidates have the same
  double copying = 0;
  for (const Candidate& candidate : situation.candidates) {
    const Load& load = candidate.replica->load;
    const double credit = std::max(credit_bytes(candidate.reach), free_bytes);
    if (credit != std::exchange(last_credit, credit)) {
      copying = copy_cost(situation, credit, fleet.best_credit_bytes, cost_per_copied_byte);
    }
    const double own_work = prefill_work(credit, situation.prompt.size_bytes) + 1;
    const double running = (load.in_flight() * 0.5) +
                           (0.5 * static_cast<double>(load.running_bytes()) * fleet.requests_per_byte) +
                           load.foreign_requests(situation.now);
    const double slow = slowness(load, fleet, situation.now);
    const double queued = load.queued_work(situation.now);
    const double waiting = decode_lag(load, fleet, situation.now) + slot_wait(candidate, fleet) +
                           slot_loss(situation, candidate, situation.prompt.size_bytes - credit);
    costs_.push_back((queue_weight * queued * slow) + (own_work * (1 + running) * slow) + copying +
                     (queue_weight * waiting));
  }
  const Candidate& chosen = cheapest(situation.candidates);
  if (situation.hinted) {
    const auto hinted = std::ranges::find(situation.candidates, *situation.hinted, &Candidate::id);
    if (hinted != situation.candidates.end()) {
      if (follows_hint(situation, *hinted, chosen, fleet)) return {&*hinted, Reason::hint};
      if (credit_bytes(hinted->reach) >= credit_bytes(chosen.reach)) return {&chosen, Reason::spill};
    }
  }
  return {&chosen, reason_for(situation, chosen, fleet.best_credit_bytes, free_bytes > 0)};
}

// Among equals: the emptiest cache, then the one whose contents are oldest, then the longest without a request.
const Candidate& AutoPolicy::cheapest(std::span<const Candidate> candidates) const {
  const double affordable = std::ranges::min(costs_) * tie_margin;
  const Candidate* best = nullptr;
  std::tuple<double, Time, Ticket> best_rank;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (costs_[index] > affordable) continue;
    const ShadowCache& cache = *candidates[index].cache;
    const double used_share = static_cast<double>(cache.used_bytes()) / static_cast<double>(cache.capacity_bytes());
    const std::tuple rank(used_share, cache.oldest_use(), candidates[index].replica->last_ticket);
    if (best != nullptr && rank >= best_rank) continue;
    best = &candidates[index];
    best_rank = rank;
  }
  return *best;
}

}  // namespace warmroute::core
