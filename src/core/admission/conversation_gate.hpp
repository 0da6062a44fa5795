#pragma once

#include <vector>

#include "base/usage.hpp"
#include "core/admission/habits.hpp"
#include "core/fleet/fleet.hpp"
#include "core/index/prefix_index.hpp"

namespace warmroute::core {

// Keeps the conversations that run to as many as the caches hold. An LRU that is a little too small for them keeps
// nothing, so once that is seen, a turn may only evict what has lain for longer than conversations think.
// docs/guides/overload.md explains it.
class ConversationGate {
 public:
  // Where a turn should go, and whether it may now. Without a sound replica it has no homes.
  struct Room {
    std::vector<ReplicaId> homes;
    bool is_free = true;
  };

  ConversationGate(const Fleet& fleet, const PrefixIndex& index) : fleet_(fleet), index_(index) {}

  void note_arrival(const Turn& turn) { habits_.note(turn); }
  // `held_bytes` is the most that any replica has of it. This gateway sees one of every `gateways` turns.
  void note_placed(const Turn& turn, const Fingerprint& prompt, ReplicaId replica, std::uint32_t held_bytes,
                   std::uint32_t gateways, Time now);
  // The engine has found less of it than we expected.
  void note_shortfall(const Turn& turn, const Fingerprint& prompt, ReplicaId replica, std::uint32_t expected_bytes,
                      std::uint32_t found_bytes, std::uint32_t gateways, Time now);
  // Keeps the gate shut for as long as anyone has to wait.
  void note_demand(Time now);
  // How a turn has fared tells how much of the caches can be used.
  void note_return(const Turn& turn, bool has_lost, Time now);

  [[nodiscard]] bool is_shut(Time now) const { return now < shut_until_; }
  // Whether it goes at once even then.
  [[nodiscard]] bool is_exempt(const Turn& turn, const Fingerprint& prompt) const;
  [[nodiscard]] static bool is_warm(const Turn& turn, std::uint32_t held_bytes);
  // `reach` is by replica.
  [[nodiscard]] Room find_room(const Turn& turn, const Fingerprint& prompt, std::span<const Reach> reach,
                               Time now) const;

  // For this long after a turn, its conversation counts as running.
  [[nodiscard]] Duration think_time() const;
  [[nodiscard]] double usable_share() const { return usable_share_; }
  // How many replicas' caches this many more conversations would take.
  [[nodiscard]] double replicas_for(std::size_t conversations) const;

 private:
  // What the conversations that a replica was given have yet to grow.
  struct Promise {
    double bytes = 0;
    Time at;
  };

  void count_loss(const Turn& turn, const Fingerprint& prompt, ReplicaId replica, double work, std::uint32_t gateways,
                  Time now);
  [[nodiscard]] double expected_growth(const Turn& turn) const;
  [[nodiscard]] double promised_bytes(ReplicaId replica, Time now) const;
  [[nodiscard]] double fleet_bytes() const;
  [[nodiscard]] Duration memory() const;

  const Fleet& fleet_;
  const PrefixIndex& index_;
  Habits habits_;
  Duration refill_time_{};      // that a replica needs to compute a whole cache of conversations
  double lost_time_share_ = 0;  // of the fleet's recent time, what went on computing histories again
  double losses_ = 0;
  Time lost_at_;
  Time shut_at_;
  Time shut_until_;
  double usable_share_ = 1;
  std::vector<Promise> promises_;  // by replica
};

}  // namespace warmroute::core
