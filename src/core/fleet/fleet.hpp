#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/fingerprint.hpp"
#include "base/role.hpp"
#include "core/fleet/adapter_slots.hpp"
#include "core/fleet/cache_learner.hpp"
#include "core/fleet/health.hpp"
#include "core/fleet/load.hpp"
#include "core/fleet/loaded_models.hpp"
#include "core/types.hpp"

namespace warmroute::core {

struct Replica {
  enum class Membership : std::uint8_t { active, draining, removed };

  ReplicaId id = 0;
  Hash key = 0;  // the same on every gateway
  Membership membership = Membership::active;
  bool speculative = false;
  Role role = Role::both;
  Handover handover = Handover::impossible;
  // Gateways hear of each other late, and would all rush to one idle replica. So each prefers its own share.
  bool dealt_to_us = true;
  Ticket last_ticket = 0;  // the newest request that it was given
  Health health;
  Load load;
  CacheLearner learner;
  AdapterSlots adapters;
  LoadedModels loaded;
  std::vector<std::string> models;  // empty until the replica has listed them
  std::vector<std::string> names;   // the models and their aliases
};

// A pool's replicas, and which of them serve which model.
class Fleet {
 public:
  ReplicaId add(std::string_view identity);
  void set_membership(ReplicaId id, Replica::Membership membership);
  void set_models(ReplicaId id, std::vector<std::string> models, std::vector<std::string> aliases);
  void set_speculative(ReplicaId id, bool speculative);
  void set_role(ReplicaId id, Role role, Handover handover);

  Replica& operator[](ReplicaId id) { return replicas_[id]; }
  const Replica& operator[](ReplicaId id) const { return replicas_[id]; }
  // By its key, unless it has been removed.
  [[nodiscard]] std::optional<ReplicaId> find(Hash key) const;
  // One more than the greatest id.
  [[nodiscard]] std::size_t size() const { return replicas_.size(); }

  [[nodiscard]] std::span<const ReplicaId> active() const { return active_; }
  // The active replicas that list this model. A name that none has ever listed goes to those of the only model, and to
  // all where none has a list.
  [[nodiscard]] std::span<const ReplicaId> serving(std::string_view model) const;
  // The same, unless the prompt is confined or roles rule some out. A pinned one's replica serves it even while
  // draining, since no other can. The result lasts until the next call.
  [[nodiscard]] std::span<const ReplicaId> serving(const Fingerprint& prompt) const {
    return prompt.is_confined() || has_roles() ? narrowed(prompt, {}, std::nullopt) : serving(prompt.model);
  }
  // For a placement, which prefill replicas take too once no other is usable and untried.
  [[nodiscard]] std::span<const ReplicaId> serving(const Fingerprint& prompt, std::span<const ReplicaId> tried,
                                                   Time now) const {
    return prompt.is_confined() || has_roles() ? narrowed(prompt, tried, now) : serving(prompt.model);
  }
  // Whether this one could take the prompt's prefill leg.
  [[nodiscard]] static bool can_prefill(const Replica& replica, const Fingerprint& prompt);
  [[nodiscard]] bool has_roles() const { return role_count_ > 0; }
  [[nodiscard]] bool any_speculative() const { return speculative_count_ > 0; }
  // Aliases do not count.
  [[nodiscard]] std::size_t model_count() const { return listers_.size(); }

 private:
  [[nodiscard]] std::span<const ReplicaId> narrowed(const Fingerprint& prompt, std::span<const ReplicaId> tried,
                                                    std::optional<Time> now) const;
  void keep_to_roles(const Fingerprint& prompt, std::span<const ReplicaId> tried, std::optional<Time> now) const;
  // A change to a replica stands between these two, which take as long as its own list is.
  void ungroup(const Replica& replica);
  void group(const Replica& replica);

  std::vector<Replica> replicas_;
  std::vector<ReplicaId> active_;
  std::vector<ReplicaId> listed_;  // the active ones that have listed models
  mutable std::vector<ReplicaId> narrowed_;
  std::map<std::string, std::vector<ReplicaId>, std::less<>> by_model_;
  std::unordered_map<Hash, ReplicaId> by_key_;
  std::unordered_map<std::string, std::uint32_t> listers_;  // how many replicas list each model
  std::vector<ReplicaId> removed_;
  std::size_t unserved_names_ = 0;
  std::size_t speculative_count_ = 0;
  std::size_t role_count_ = 0;
};

}  // namespace warmroute::core
