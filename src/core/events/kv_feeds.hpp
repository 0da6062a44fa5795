#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/events/kv_feed.hpp"
#include "core/fleet/fleet.hpp"
#include "core/index/prefix_index.hpp"

namespace warmroute::core {

// The feeds of a pool's replicas. They correct the index's answer before a policy sees it.
class KvFeeds {
 public:
  [[nodiscard]] bool any() const { return count_ > 0; }
  // Null for a replica without events.
  [[nodiscard]] KvFeed* find(ReplicaId replica) const {
    return replica < feeds_.size() ? feeds_[replica].get() : nullptr;
  }

  // Begins with no knowledge.
  void start(ReplicaId replica);
  void stop(ReplicaId replica);
  // For all feeds together.
  void set_bytes_max(std::size_t bytes_max);

  // For the prompt that the index matched last. The result is by replica, and valid until the next call.
  std::span<const Reach> correct(const Fingerprint& prompt, std::span<const Reach> estimates, const PrefixIndex& index,
                                 const Fleet& fleet, Time now);
  // That prompt has gone to this replica. Gives the tokens that it should find there, if events are trusted.
  std::optional<std::uint32_t> sent(Ticket ticket, const Fingerprint& prompt, const Replica& replica);

 private:
  std::vector<std::unique_ptr<KvFeed>> feeds_;  // by replica
  std::size_t count_ = 0;
  std::size_t bytes_max_ = 0;
  std::vector<Reach> reach_;
  std::vector<Sighting> sightings_;
};

}  // namespace warmroute::core
