#include "core/fleet/fleet.hpp"

#include <algorithm>

namespace warmroute::core {

ReplicaId Fleet::add(std::string_view identity) {
  auto vacant = std::ranges::find_if(replicas_, [](const Replica& replica) {
    return replica.membership == Replica::Membership::removed && replica.load.in_flight() == 0;
  });
  if (vacant == replicas_.end()) vacant = replicas_.emplace(vacant);
  *vacant = {.key = hash_bytes(identity)};
  const auto id = static_cast<ReplicaId>(vacant - replicas_.begin());
  regroup();
  return id;
}

void Fleet::set_membership(ReplicaId id, Replica::Membership membership) {
  replicas_[id].membership = membership;
  regroup();
}

void Fleet::set_models(ReplicaId id, std::vector<std::string> models) {
  std::ranges::sort(models);
  models.erase(std::ranges::unique(models).begin(), models.end());
  if (models == replicas_[id].models) return;
  replicas_[id].models = std::move(models);
  regroup();
}

std::span<const ReplicaId> Fleet::serving(std::string_view model) const {
  const auto found = by_model_.find(model);
  return found == by_model_.end() ? active_ : found->second;
}

void Fleet::regroup() {
  active_.clear();
  by_model_.clear();
  for (ReplicaId id = 0; id < replicas_.size(); ++id) {
    const Replica& replica = replicas_[id];
    if (replica.membership == Replica::Membership::removed) continue;
    const bool active = replica.membership == Replica::Membership::active;
    if (active) active_.push_back(id);
    for (const auto& model : replica.models) {
      // A model whose replicas all drain stays known, so that no other model answers in its place.
      auto& group = by_model_[model];
      if (active) group.push_back(id);
    }
  }
}

}  // namespace warmroute::core
