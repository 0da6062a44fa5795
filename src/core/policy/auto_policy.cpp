#include "core/policy/auto_policy.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <tuple>
#include <utility>

#include "core/policy/speculation.hpp"

namespace warmroute::core {
namespace {

constexpr double wait_weight = 8;
constexpr double own_weight = 3;
constexpr double copy_weight = 12;
constexpr double copy_weight_per_request = 4;
constexpr double pulled_copy_share = 0.4;  // it still takes memory
constexpr double crowding_weight = 20;
constexpr double room_weight = 30;
// A fast replica has no more cache than a slow one, so it should draw a little less than its speed suggests.
constexpr double own_slowness_share = 0.5;
constexpr double tie_margin = 1.02;

// Hits have paid for another copy of a prefix once each existing copy has served this many branches.
constexpr std::uint32_t branches_per_copy = 4;

// A replica this far ahead of the mean is near its limit. A smaller lead is not worth the cold prefill of a copy.
constexpr double lasting_lead_requests = 40;
// Decoding a token of a prompt this long costs the others in the batch as much as prefilling one.
constexpr double reading_bytes_per_token = 10'000;

constexpr double hinted_wait_seconds_max = 1;

// The place where the prompt leaves all that any replica holds, if so many others have parted there too. Such a request
// begins something new: it has no history to lose, and its later turns will follow it.
const Stretch* common_fork(const Situation& situation, double best_credit_bytes, std::uint32_t branches_min) {
  const auto last = std::ranges::lower_bound(situation.stretches, best_credit_bytes, {}, &Stretch::end_bytes);
  return last != situation.stretches.end() && last->branches >= branches_min ? &*last : nullptr;
}

// Fewer requests than replicas say little of the load that will last. So while caches fill, a replica that is nearly
// idle is worth more to a newcomer the less it holds.
void price_room(const Situation& situation, const FleetView& fleet, std::span<double> costs) {
  if (fleet.mean_requests >= 1) return;
  const auto used_share = [](const Candidate& candidate) { return candidate.cache->used_share(); };
  const auto [least, most] = std::ranges::minmax(situation.candidates | std::views::transform(used_share));
  if (least == most) return;
  const auto room = [&, most = most](std::size_t index) {
    const double busy = 1 + fleet.standings[index].requests;
    return (1 - (used_share(situation.candidates[index]) / most)) / (busy * busy);
  };
  double best_room = 0;
  for (std::size_t index = 0; index < costs.size(); ++index) best_room = std::max(best_room, room(index));
  const double new_bytes = situation.prompt.size_bytes - fleet.best_credit_bytes;
  for (std::size_t index = 0; index < costs.size(); ++index) {
    costs[index] += room_weight * new_bytes * (best_room - room(index));
  }
}

// Whether the prefix up to a fork carries more traffic than its holders should, or they have too much besides.
bool needs_another_copy(const Situation& situation, const FleetView& fleet, const Stretch& fork) {
  double copies = 0;
  bool are_all_ahead = true;
  for (std::size_t index = 0; index < situation.candidates.size(); ++index) {
    if (situation.candidates[index].reach.held_bytes < fork.end_bytes) continue;
    ++copies;
    are_all_ahead = are_all_ahead && fleet.standings[index].requests > fleet.mean_requests + lasting_lead_requests;
  }
  const double copies_wanted = fork.traffic_share * static_cast<double>(situation.candidates.size());
  return fork.branches >= branches_per_copy * copies && (copies_wanted > copies + 0.5 || (copies > 0 && are_all_ahead));
}

// The cost of computing the bytes in [from, to) again. It is shared among the requests that use them, so a hot prefix
// spreads while a conversation stays home. Bytes that are still being computed are better waited for.
double copy_cost(const Situation& situation, double from_bytes, double to_bytes, double cost_per_byte) {
  double cost = 0;
  for (const Stretch& stretch : situation.stretches) {
    const double bytes = std::min<double>(stretch.end_bytes, to_bytes) - from_bytes;
    if (bytes <= 0) continue;
    const double weight = cost_per_byte + (stretch.first_ready_at > situation.now ? copy_weight + cost_per_byte : 0);
    cost += bytes * weight / (1 + stretch.in_flight);
    from_bytes += bytes;
  }
  return cost;
}

// On an engine with slots a new prompt overwrites a whole one. The more recently that was used, the likelier it is to
// be missed: each slot's user should be back about once in as many requests as the fleet has slots.
double slot_loss(const Situation& situation, const ShadowCache& cache, double new_bytes) {
  const auto last_slot_depth = static_cast<std::uint64_t>((cache.slots() - 0.5) * situation.prompt.size_bytes);
  const auto last_use = cache.last_use_at(last_slot_depth);
  if (!last_use) return 0;
  const auto fleet_slots = static_cast<double>(cache.slots() * situation.candidates.size());
  const double requests_since = to_seconds(situation.now - *last_use) * situation.requests_per_second;
  return 2 * new_bytes * std::exp(-requests_since / (2 * fleet_slots));
}

}  // namespace

Choice AutoPolicy::choose(const Situation& situation) {
  const auto candidates = situation.candidates;
  fleet_.survey(situation);
  const Stretch* fork = common_fork(situation, fleet_.best_credit_bytes, branches_per_copy);
  const bool spreading = fork != nullptr && needs_another_copy(situation, fleet_, *fork);
  price(situation, fork != nullptr || fleet_.best_credit_bytes == 0, spreading ? fleet_.best_credit_bytes : 0);
  if (fleet_.best_credit_bytes == 0 || common_fork(situation, fleet_.best_credit_bytes, 2) != nullptr) {
    price_room(situation, fleet_, costs_);
  }

  const std::size_t cheapest_of_all = cheapest(candidates);
  const std::size_t chosen = prefer_ready(situation, cheapest_of_all);
  const double credit_bytes = fleet_.standings[chosen].credit_bytes;
  const std::string& model = situation.prompt.model;
  if (situation.hinted) {
    // A session key outranks small differences in cost, but not a longer prefix elsewhere, and not overload.
    const auto hinted =
        static_cast<std::size_t>(std::ranges::find(candidates, *situation.hinted, &Candidate::id) - candidates.begin());
    if (hinted < candidates.size() && fleet_.standings[hinted].credit_bytes >= credit_bytes &&
        !candidates[hinted].replica->loaded.lacks(model)) {
      if (hinted != chosen && overloaded(candidates, hinted, chosen)) return {&candidates[chosen], Reason::spill};
      return {&candidates[hinted], Reason::hint};
    }
  }
  if (chosen != cheapest_of_all)
    return {&candidates[chosen], candidates[chosen].replica->loaded.holds(model) ? Reason::loaded : Reason::adapter};
  if (situation.prompt.blocks.empty()) return {&candidates[chosen], Reason::load};
  if (const auto faster = prefer_speculative(situation, chosen); faster != chosen) {
    return {&candidates[faster], Reason::speculative};
  }
  if (credit_bytes < fleet_.best_credit_bytes) return {&candidates[chosen], spreading ? Reason::spread : Reason::spill};
  return {&candidates[chosen], candidates[chosen].reach.held_bytes > 0 ? Reason::warm : Reason::cold};
}

// `free_bytes` of the prompt count as held everywhere.
void AutoPolicy::price(const Situation& situation, bool new_branch, double free_bytes) {
  const double prompt_bytes = situation.prompt.size_bytes;
  const double cost_per_copied_byte = copy_weight + (copy_weight_per_request * fleet_.mean_requests);
  const double reply_work = fleet_.output_tokens * nominal_bytes_per_token * prompt_bytes / reading_bytes_per_token;
  double last_credit = -1;  // most candidates have the same
  double own_work = 0;
  double copying = 0;
  costs_.resize(situation.candidates.size());
  for (std::size_t index = 0; index < costs_.size(); ++index) {
    const Candidate& candidate = situation.candidates[index];
    const Standing& standing = fleet_.standings[index];
    const double credit = std::max(standing.credit_bytes, free_bytes);
    if (credit != std::exchange(last_credit, credit)) {
      own_work = prefill_work(credit, prompt_bytes) + 1;
      copying = copy_cost(situation, credit, fleet_.best_credit_bytes, cost_per_copied_byte);
      if (const double pulling =
              situation.pull == nullptr ? 0 : situation.pull->if_quicker(credit, fleet_.best_credit_bytes);
          pulling > 0) {
        own_work = prefill_work(fleet_.best_credit_bytes, prompt_bytes) + 1;
        copying = (pulled_copy_share * copying) + (wait_weight * pulling);
      }
    }

    const double slowness = fleet_.slowness(standing);
    double waiting = (standing.queued_work * slowness) + fleet_.decode_lag(standing);
    // A replica that would do for any cold prompt draws those of the other gateways too.
    if (!candidate.replica->dealt_to_us)
      waiting += std::min(situation.unseen.work, std::max(situation.unseen.mean_work, own_work));
    if (const auto slots = candidate.cache->slots(); slots > 0) {
      waiting += fleet_.slot_wait(standing, slots) + slot_loss(situation, *candidate.cache, prompt_bytes - credit);
    }
    const double by_size = standing.foreign_requests + (standing.running_bytes * fleet_.requests_per_byte);
    const double running = (standing.requests + by_size) / 2;
    const double stalling = own_work * (own_weight + running);
    const double crowding = new_branch ? candidate.replica->learner.crowding() : 0;
    costs_[index] = (wait_weight * waiting) + (stalling * std::lerp(1.0, slowness, own_slowness_share)) +
                    (reply_work * running) + copying + (crowding_weight * crowding * crowding * prompt_bytes);
  }
}

// Loading an adapter or a model delays the request and evicts another, so it is done only when its holders are
// overloaded.
std::size_t AutoPolicy::prefer_ready(const Situation& situation, std::size_t chosen) {
  const auto candidates = situation.candidates;
  const std::string& model = situation.prompt.model;
  const auto holds = [&](const Candidate& candidate) {
    return candidate.replica->adapters.holds(model) || candidate.replica->loaded.holds(model);
  };
  const Replica& usual = *candidates[chosen].replica;
  const bool must_load = usual.loaded.lacks(model) || (usual.adapters.known() && !usual.adapters.holds(model));
  if (!must_load || std::ranges::none_of(candidates, holds)) return chosen;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (!holds(candidates[index])) costs_[index] = std::numeric_limits<double>::infinity();
  }
  const std::size_t holder = cheapest(candidates);
  return overloaded(candidates, holder, chosen) ? chosen : holder;
}

// The decoding that a request saves counts like a wait that it is spared, against all else that the replica costs.
std::size_t AutoPolicy::prefer_speculative(const Situation& situation, std::size_t usual) const {
  const auto candidates = situation.candidates;
  if (!situation.any_speculative || candidates[usual].replica->speculative) return usual;
  const auto has_adapter = [&](std::size_t index) {
    return candidates[index].replica->adapters.holds(situation.prompt.model);
  };
  const double cost_per_second = wait_weight * candidates[usual].replica->load.work_per_second();
  std::size_t best = usual;
  double best_cost = costs_[usual];
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (candidates[index].replica->loaded.lacks(situation.prompt.model)) continue;
    if (!candidates[index].replica->speculative || (has_adapter(usual) && !has_adapter(index))) continue;
    const double gain = speculation_gain_seconds(situation, candidates[index], candidates[usual]);
    const double cost = costs_[index] - (gain * cost_per_second);
    if (gain == 0 || cost >= best_cost || overloaded(candidates, index, usual)) continue;
    best = index;
    best_cost = cost;
  }
  return best;
}

// Among equals: the emptiest cache, then the one whose contents are oldest, then the longest without a request.
std::size_t AutoPolicy::cheapest(std::span<const Candidate> candidates) const {
  const auto rank = [&](std::size_t index) {
    const ShadowCache& cache = *candidates[index].cache;
    return std::tuple(cache.used_share(), cache.oldest_use(), candidates[index].replica->last_ticket);
  };
  auto best = static_cast<std::size_t>(std::ranges::min_element(costs_) - costs_.begin());
  const double affordable = costs_[best] * tie_margin;
  auto best_rank = rank(best);
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (costs_[index] > affordable || rank(index) >= best_rank) continue;
    best = index;
    best_rank = rank(index);
  }
  return best;
}

bool AutoPolicy::overloaded(std::span<const Candidate> candidates, std::size_t hinted, std::size_t other) const {
  const auto slot_wait = [&](std::size_t index) {
    return fleet_.slot_wait(fleet_.standings[index], candidates[index].cache->slots());
  };
  const Standing& standing = fleet_.standings[hinted];
  const double longer_queue = standing.queued_work - fleet_.standings[other].queued_work;
  return standing.requests > crowded_requests(fleet_.mean_requests) ||
         longer_queue > hinted_wait_seconds_max * candidates[hinted].replica->load.work_per_second() ||
         slot_wait(hinted) > slot_wait(other) || fleet_.decode_lag(standing) > 0;
}

}  // namespace warmroute::core
