#include "core/policy/auto_policy.hpp"

#include <algorithm>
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
// Hits have paid for another copy of a prefix once each existing copy has served this many branches.
constexpr std::uint32_t branches_per_copy = 4;

double credit_bytes(const Reach& reach) { return (reach.held_bytes + static_cast<double>(reach.hoped_bytes)) / 2; }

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
    const double running =
        (load.in_flight() + (static_cast<double>(load.running_bytes()) * fleet.requests_per_byte)) / 2;
    const double prefilling = (queue_weight * load.queued_work(situation.now)) + (own_work * (1 + running));
    costs_.push_back((prefilling * slowness(load, fleet, situation.now)) + copying +
                     (queue_weight * decode_lag(load, fleet, situation.now)));
  }
  const Candidate& chosen = cheapest(situation.candidates);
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
