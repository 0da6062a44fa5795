#include "core/admission/conversation_gate.hpp"

#include <cmath>
#include <utility>

namespace warmroute::core {
namespace {

// A fleet at its best may spend a fifth of its time on lost histories; one that thrashes spends two thirds.
constexpr double thrashing_time_share = 0.33;
constexpr double thrashing_losses_min = 3;
constexpr Duration memory_min = 10s;
constexpr Duration refill_time_max = 10min;

constexpr double tolerated_loss_share = 0.25;  // of a history that counts as cached
constexpr double tiny_share = 0.04;            // of a usual conversation: such a prompt evicts next to nothing
constexpr double first_usable_share = 0.9;
constexpr double usable_share_min = 0.6;
constexpr double usable_share_step = 0.5;
constexpr double wanted_loss_rate = 0.02;
constexpr double good_enough_age_share = 0.8;

// Plain replies hide their prefill. But a replica whose running requests fill its cache is at its limit, and shows it.
std::optional<double> prefill_speed(const Load& load, const ShadowCache& cache, bool is_stream) {
  if (is_stream) return load.prefill_pace().last_per_second();
  const auto delivered = load.delivered_pace().last_per_second();
  if (!delivered || 2 * cache.pinned_bytes() < cache.capacity_bytes()) return std::nullopt;
  return std::max(*delivered, load.prefill_pace().last_per_second().value_or(0));
}

}  // namespace

void ConversationGate::note_placed(const Turn& turn, const Fingerprint& prompt, ReplicaId replica,
                                   std::uint32_t held_bytes, std::uint32_t gateways, Time now) {
  if (const std::uint32_t lost = turn.lost_bytes(held_bytes); lost > 0 && turn.waited != Wait::cache) {
    count_loss(turn, prompt, replica, prefill_work(turn.known_bytes() - lost, turn.known_bytes()), gateways, now);
  }
  if (!is_shut(now) || is_exempt(turn, prompt)) return;
  if (replica >= promises_.size()) promises_.resize(replica + 1);
  const double change = is_warm(turn, held_bytes) ? -static_cast<double>(turn.new_bytes) : expected_growth(turn);
  promises_[replica] = {.bytes = std::max(0.0, promised_bytes(replica, now) + (gateways * change)), .at = now};
}

void ConversationGate::note_shortfall(const Turn& turn, const Fingerprint& prompt, ReplicaId replica,
                                      std::uint32_t expected_bytes, std::uint32_t found_bytes, std::uint32_t gateways,
                                      Time now) {
  if (prompt.may_skip_cache || !is_warm(turn, expected_bytes) || is_warm(turn, found_bytes)) return;
  count_loss(turn, prompt, replica, prefill_work(found_bytes, expected_bytes), gateways, now);
  note_return(turn, /*has_lost=*/true, now);
}

void ConversationGate::count_loss(const Turn& turn, const Fingerprint& prompt, ReplicaId replica, double work,
                                  std::uint32_t gateways, Time now) {
  const ShadowCache& cache = index_.cache(replica);
  const auto work_per_second = prefill_speed(fleet_[replica].load, cache, prompt.stream);
  if (!turn.think_time || !work_per_second || cache.slots() > 0) return;
  const double prompts = static_cast<double>(cache.capacity_bytes()) / prompt.size_bytes;
  const double refill_seconds = prompts * prefill_work(0, prompt.size_bytes) / *work_per_second;
  const Duration refill_time = from_seconds(std::min(refill_seconds, to_seconds(refill_time_max)));
  refill_time_ += (refill_time - refill_time_) / (refill_time_ == Duration::zero() ? 1 : 8);
  // Keeping a history for longer than that would leave the engines with less to do than computing it again does.
  if (*turn.think_time > refill_time_) return;

  const double seconds = to_seconds(memory());
  const double kept = std::exp(-to_seconds(now - std::exchange(lost_at_, now)) / seconds);
  const auto replicas = static_cast<double>(std::max<std::size_t>(fleet_.serving(prompt).size(), 1));
  lost_time_share_ = (lost_time_share_ * kept) + (gateways * work / (*work_per_second * replicas * seconds));
  losses_ = (losses_ * kept) + 1;
  if (lost_time_share_ < thrashing_time_share || losses_ < thrashing_losses_min) return;
  if (!is_shut(now)) {
    shut_at_ = now;
    usable_share_ = first_usable_share;
    promises_.clear();
  }
  note_demand(now);
}

void ConversationGate::note_demand(Time now) { shut_until_ = now + (2 * memory()); }

// One conversation more or less is a large step for a small fleet, so the share moves by their size.
void ConversationGate::note_return(const Turn& turn, bool has_lost, Time now) {
  if (!is_shut(now) || !turn.think_time || now < shut_at_ + memory() || *turn.think_time > think_time()) return;
  const double step = usable_share_step * turn.own_bytes() / std::max(fleet_bytes(), 1.0);
  usable_share_ = std::clamp(usable_share_ + (step * (has_lost ? -1 : wanted_loss_rate)), usable_share_min, 1.0);
}

bool ConversationGate::is_exempt(const Turn& turn, const Fingerprint& prompt) const {
  const bool is_tiny = prompt.size_bytes < tiny_share * habits_.usual_bytes();
  return prompt.blocks.empty() || prompt.pinned_to != 0 || is_tiny || habits_.is_one_off(turn);
}

bool ConversationGate::is_warm(const Turn& turn, std::uint32_t held_bytes) {
  return turn.lost_bytes(held_bytes) < tolerated_loss_share * turn.history_bytes;
}

ConversationGate::Room ConversationGate::find_room(const Turn& turn, const Fingerprint& prompt,
                                                   std::span<const Reach> reach, Time now) const {
  const double think_seconds = to_seconds(think_time());
  // The age of the newest entry that would leave the usable share. Below 0 if running requests would.
  const auto age_evicted = [&](ReplicaId id) {
    const ShadowCache& cache = index_.cache(id);
    const auto capacity = static_cast<double>(cache.capacity_bytes());
    const double wanted = std::min(prompt.size_bytes - reach[id].held_bytes + expected_growth(turn), capacity / 2);
    const double depth = (usable_share_ * capacity) - wanted - promised_bytes(id, now);
    const auto pinned = static_cast<double>(cache.pinned_bytes());
    if (cache.slots() > 0) return think_seconds;
    if (pinned > 0 && depth < pinned) return (depth - pinned) / capacity;
    const auto last_use = cache.last_use_at(static_cast<std::uint64_t>(std::max(depth, 0.0)));
    return last_use ? std::min(to_seconds(now - *last_use), think_seconds) : think_seconds;
  };
  std::vector<std::pair<double, ReplicaId>> ages;
  for (const ReplicaId id : fleet_.serving(prompt)) {
    const Health& health = fleet_[id].health;
    if (health.usable(now) && !health.asleep() && !health.record.is_suspect(now))
      ages.emplace_back(age_evicted(id), id);
  }
  if (ages.empty()) return {.is_free = false};
  const double best = std::ranges::max(ages).first;
  Room room{.is_free = best >= think_seconds};
  const double enough = room.is_free ? best : std::min(best, good_enough_age_share * best);
  for (const auto& [age, id] : ages) {
    if (age >= enough) room.homes.push_back(id);
  }
  return room;
}

Duration ConversationGate::think_time() const { return std::min(habits_.think_time(), refill_time_); }

double ConversationGate::replicas_for(std::size_t conversations) const {
  const double replica_bytes = usable_share_ * fleet_bytes() / static_cast<double>(fleet_.active().size());
  return replica_bytes > 0 ? static_cast<double>(conversations) * habits_.usual_bytes() / replica_bytes : 0;
}

// Or a little room would let in many small conversations, which would then grow together.
double ConversationGate::expected_growth(const Turn& turn) const {
  return std::max(0.0, habits_.usual_bytes() - turn.own_bytes());
}

// A promise fades, since its conversation may never go on.
double ConversationGate::promised_bytes(ReplicaId replica, Time now) const {
  if (replica >= promises_.size()) return 0;
  return promises_[replica].bytes * std::exp(-to_seconds(now - promises_[replica].at) / to_seconds(memory()));
}

double ConversationGate::fleet_bytes() const {
  double bytes = 0;
  for (const ReplicaId id : fleet_.active()) bytes += static_cast<double>(index_.cache(id).capacity_bytes());
  return bytes;
}

Duration ConversationGate::memory() const { return std::max(refill_time_, memory_min); }

}  // namespace warmroute::core
