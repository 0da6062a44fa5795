// Which replicas the Router lets its policy choose from.

#include <algorithm>

#include "core/router.hpp"

namespace warmroute::core {

namespace {

bool has_had_turn(const Fingerprint& prompt, std::span<const ReplicaId> tried) {
  return !tried.empty() || prompt.is_prefill_leg;
}

}  // namespace

Availability Router::gather_candidates(const Fingerprint& prompt, std::span<const ReplicaId> tried, Time now) {
  const std::uint64_t context = context_needed(prompt, tried, now);
  const auto serving = fleet_.serving(prompt, tried, now);
  const auto is_eligible = [&](ReplicaId id) {
    const Health& health = fleet_[id].health;
    // A call without a prompt may be the one that wakes it.
    return health.context.tokens(now) >= context && (!health.asleep() || prompt.size_bytes == 0) &&
           std::ranges::find(tried, id) == tried.end();
  };
  const auto proven = [&](ReplicaId id) {
    return fleet_[id].health.usable(now) && !fleet_[id].health.on_trial() && is_eligible(id);
  };
  // With no healthy replica left, our judgement is as likely to be wrong as all of them: try them anyway.
  const bool any_usable = std::ranges::any_of(serving, [&](ReplicaId id) { return fleet_[id].health.usable(now); });
  const bool any_proven = any_usable && std::ranges::any_of(serving, proven);

  candidates_.clear();
  any_suspect_ = false;
  any_full_ = false;
  bool any_sound_full = false;
  for (const ReplicaId id : serving) {
    const Replica& replica = fleet_[id];
    if ((any_usable && !replica.health.usable(now)) || !is_eligible(id)) continue;
    if (any_proven && replica.health.on_trial() && replica.load.own_in_flight() > 0) continue;
    const bool is_suspect = replica.health.record.is_suspect(now);
    if (limits_.in_flight_max > 0 && !prompt.is_prefill_leg && is_full(id, /*for_retry=*/!tried.empty())) {
      any_full_ = true;
      any_sound_full = any_sound_full || !is_suspect;
      continue;
    }
    any_suspect_ = any_suspect_ || is_suspect;
    candidates_.push_back({.id = id, .replica = &replica, .cache = &index_.cache(id)});
  }
  // One that keeps failing always has room, and would swallow the queue.
  if (any_suspect_ && any_sound_full) {
    std::erase_if(candidates_, [&](const Candidate& each) { return Outliers::must_rest(*each.replica, now); });
  }
  if (candidates_.empty()) return any_full_ ? Availability::full : Availability::nobody;
  if (has_had_turn(prompt, tried)) return Availability::room;
  const std::size_t before = candidates_.size();
  const bool has_room = order_->narrow(prompt, candidates_, now);
  any_full_ = any_full_ || candidates_.size() < before;
  return has_room ? Availability::room : Availability::full;
}

// The least context that a candidate must have. Sizes are estimates, so a prompt that seems to fit nowhere still goes
// to the largest.
std::uint64_t Router::context_needed(const Fingerprint& prompt, std::span<const ReplicaId> tried, Time now) const {
  const std::uint64_t tokens = context_tokens_of(prompt);
  std::uint64_t wanted = tokens;
  for (const ReplicaId id : tried) {
    const ContextLimit& context = fleet_[id].health.context;
    if (context.could_exclude(tokens) && context.tokens(now) != ContextLimit::unknown) {
      wanted = std::max(wanted, context.tokens(now) + 1);
    }
  }
  std::uint64_t largest = 0;
  for (const ReplicaId id : fleet_.serving(prompt, tried, now)) {
    const Health& health = fleet_[id].health;
    if (!health.usable(now) || std::ranges::find(tried, id) != tried.end()) continue;
    largest = std::max(largest, health.context.tokens(now));
    if (largest >= wanted) return wanted;
  }
  return largest;
}

// A request that waits for its retry keeps its place on the replica that failed it. Otherwise a replica that fails
// quickly would always have room, and swallow the queue. Retries ignore such places, or two could wait for each other.
bool Router::is_full(ReplicaId replica, bool for_retry) const {
  const std::uint32_t in_flight = sharing_.counted_against(limits_.in_flight_max, fleet_[replica].load);
  if (in_flight >= limits_.in_flight_max) return true;
  const auto keeps_place = [replica](const auto& entry) { return entry.second.tried.back() == replica; };
  return !for_retry && in_flight + std::ranges::count_if(requeued_, keeps_place) >= limits_.in_flight_max;
}

}  // namespace warmroute::core
