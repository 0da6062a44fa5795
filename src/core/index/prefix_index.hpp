#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/fingerprint.hpp"
#include "core/index/match.hpp"
#include "core/index/shadow_cache.hpp"
#include "core/saved_index.hpp"
#include "core/types.hpp"

namespace warmroute::core {

struct Node;

// Which replica is expected to hold which prefix, within a memory budget.
class PrefixIndex {
 public:
  // Holds a prompt in one replica's shadow cache until it is given to release().
  struct Pin {
    Node* last = nullptr;  // none for a prompt without blocks
    ReplicaId replica = 0;
  };

  explicit PrefixIndex(std::size_t bytes_max);
  PrefixIndex(const PrefixIndex&) = delete;
  PrefixIndex& operator=(const PrefixIndex&) = delete;
  ~PrefixIndex();

  // Makes room for replicas with ids below `count`.
  void reserve_replicas(std::size_t count);
  ShadowCache& cache(ReplicaId replica);
  [[nodiscard]] const ShadowCache& cache(ReplicaId replica) const;

  // The calls after these two refer to the prompt that was matched last, with no other change to the index in between.
  const Match& match(std::span<const Block> blocks);
  Reach match_on(std::span<const Block> blocks, ReplicaId replica);  // in a time that does not grow with the fleet
  [[nodiscard]] Footprint footprint(ReplicaId replica) const;
  // How much of it requests in flight there contain.
  [[nodiscard]] std::uint32_t running_bytes(ReplicaId replica) const;
  Pin pin(std::span<const Block> blocks, ReplicaId replica, Time ready_at);
  // After match_on(), which does not find out how much of it any replica holds.
  Pin pin(std::span<const Block> blocks, ReplicaId replica, Time ready_at, std::uint32_t held_anywhere_bytes);
  // Only for an index in which nothing is ever pinned. Each of these caches then holds it, as after a pin and a
  // release.
  void store(std::span<const Block> blocks, std::span<const ReplicaId> replicas, std::uint32_t output_bytes, Time now);

  // Unless `computed`, only what the replica held before stays.
  void release(const Pin& pin, bool computed, std::uint32_t output_bytes, Time now);
  static std::vector<Block> blocks_of(const Pin& pin);

  // Adds what replicas hold in one of SavedIndex::parts.
  void export_part(std::size_t part, std::vector<SavedIndex::Run>& runs) const;

  void set_bytes_max(std::size_t bytes_max);
  [[nodiscard]] std::size_t size_bytes() const;

 private:
  class State;
  std::unique_ptr<State> state_;  // keeps Boost's containers out of this header
};

}  // namespace warmroute::core
