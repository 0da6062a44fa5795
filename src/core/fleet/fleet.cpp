#include "core/fleet/fleet.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace warmroute::core {

ReplicaId Fleet::add(std::string_view identity) {
  auto vacant = std::ranges::find_if(replicas_, [](const Replica& replica) {
    return replica.membership == Replica::Membership::removed && replica.load.in_flight() == 0;
  });
  if (vacant == replicas_.end()) vacant = replicas_.emplace(vacant);
  const auto id = static_cast<ReplicaId>(vacant - replicas_.begin());
  *vacant = {.id = id, .key = hash_bytes(identity)};
  by_key_[vacant->key] = id;
  regroup();
  return id;
}

void Fleet::set_membership(ReplicaId id, Replica::Membership membership) {
  replicas_[id].membership = membership;
  if (membership == Replica::Membership::removed && find(replicas_[id].key) == id) by_key_.erase(replicas_[id].key);
  regroup();
}

void Fleet::set_models(ReplicaId id, std::vector<std::string> models, std::vector<std::string> aliases) {
  auto& names = replicas_[id].names;
  names = std::move(aliases);
  names.insert(names.end(), models.begin(), models.end());
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  replicas_[id].models = std::move(models);
  regroup();
}

void Fleet::set_speculative(ReplicaId id, bool speculative) {
  if (std::exchange(replicas_[id].speculative, speculative) != speculative) regroup();
}

std::span<const ReplicaId> Fleet::serving(std::string_view model) const {
  if (const auto found = by_model_.find(model); found != by_model_.end()) return found->second;
  if (model_count_ == 0) return active_;
  return model_count_ == 1 || model.empty() ? listed_ : std::span<const ReplicaId>();
}

std::span<const ReplicaId> Fleet::serving(const Fingerprint& prompt) const {
  if (!prompt.is_confined()) return serving(prompt.model);
  if (prompt.pinned_to == 0) {
    in_subset_.clear();
    for (const ReplicaId id : serving(prompt.model)) {
      if (std::ranges::binary_search(prompt.subset, replicas_[id].key)) in_subset_.push_back(id);
    }
    return in_subset_;
  }
  if (!prompt.subset.empty() && !std::ranges::binary_search(prompt.subset, prompt.pinned_to)) return {};
  const auto id = find(prompt.pinned_to);
  return id ? std::span(&replicas_[*id].id, 1) : std::span<const ReplicaId>();
}

std::optional<ReplicaId> Fleet::find(Hash key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

void Fleet::regroup() {
  active_.clear();
  listed_.clear();
  // A model whose replicas drain or have gone stays known, so that no other model answers in its place.
  constexpr std::size_t names_kept_max = 16'384;
  if (by_model_.size() > names_kept_max) by_model_.clear();
  for (auto& entry : by_model_) entry.second.clear();
  std::set<std::string_view> models;
  for (ReplicaId id = 0; id < replicas_.size(); ++id) {
    const Replica& replica = replicas_[id];
    if (replica.membership == Replica::Membership::removed) continue;
    const bool active = replica.membership == Replica::Membership::active;
    if (active) active_.push_back(id);
    if (active && !replica.models.empty()) listed_.push_back(id);
    models.insert(replica.models.begin(), replica.models.end());
    for (const auto& name : replica.names) {
      auto& group = by_model_[name];
      if (active) group.push_back(id);
    }
  }
  any_speculative_ = std::ranges::any_of(active_, [this](ReplicaId id) { return replicas_[id].speculative; });
  model_count_ = models.size();
}

}  // namespace warmroute::core
