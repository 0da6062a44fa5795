#include "core/fleet/fleet.hpp"

#include <algorithm>
#include <utility>

namespace warmroute::core {

namespace {

constexpr std::size_t unserved_names_max = 16'384;

void join(std::vector<ReplicaId>& sorted, ReplicaId id) { sorted.insert(std::ranges::lower_bound(sorted, id), id); }
void leave(std::vector<ReplicaId>& sorted, ReplicaId id) { sorted.erase(std::ranges::lower_bound(sorted, id)); }

bool may_go_to(const Replica& replica, const Fingerprint& prompt) {
  return prompt.subset.empty() || std::ranges::binary_search(prompt.subset, replica.key);
}

}  // namespace

ReplicaId Fleet::add(std::string_view identity) {
  const auto vacant =
      std::ranges::find_if(removed_, [this](ReplicaId id) { return replicas_[id].load.in_flight() == 0; });
  const auto id = vacant == removed_.end() ? static_cast<ReplicaId>(replicas_.size()) : *vacant;
  if (id == replicas_.size()) {
    replicas_.emplace_back();
  } else {
    ungroup(replicas_[id]);
  }
  replicas_[id] = {.id = id, .key = hash_bytes(identity)};
  by_key_[replicas_[id].key] = id;
  group(replicas_[id]);
  return id;
}

void Fleet::set_membership(ReplicaId id, Replica::Membership membership) {
  ungroup(replicas_[id]);
  replicas_[id].membership = membership;
  if (membership == Replica::Membership::removed && find(replicas_[id].key) == id) by_key_.erase(replicas_[id].key);
  group(replicas_[id]);
}

void Fleet::set_models(ReplicaId id, std::vector<std::string> models, std::vector<std::string> aliases) {
  ungroup(replicas_[id]);
  auto& names = replicas_[id].names;
  names = std::move(aliases);
  names.insert(names.end(), models.begin(), models.end());
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  replicas_[id].models = std::move(models);
  group(replicas_[id]);
}

void Fleet::set_speculative(ReplicaId id, bool speculative) {
  if (replicas_[id].speculative == speculative) return;
  ungroup(replicas_[id]);
  replicas_[id].speculative = speculative;
  group(replicas_[id]);
}

void Fleet::set_role(ReplicaId id, Role role, Handover handover) {
  replicas_[id].handover = handover;
  if (replicas_[id].role == role) return;
  ungroup(replicas_[id]);
  replicas_[id].role = role;
  group(replicas_[id]);
}

std::span<const ReplicaId> Fleet::serving(std::string_view model) const {
  if (const auto found = by_model_.find(model); found != by_model_.end()) return found->second;
  if (model_count() == 0) return active_;
  return model_count() == 1 || model.empty() ? listed_ : std::span<const ReplicaId>();
}

bool Fleet::can_prefill(const Replica& replica, const Fingerprint& prompt) {
  return replica.role == Role::prefill && replica.handover != Handover::impossible && may_go_to(replica, prompt);
}

// Where no replica of the right role is alive, one of another may yet answer.
void Fleet::keep_to_roles(const Fingerprint& prompt, std::span<const ReplicaId> tried, std::optional<Time> now) const {
  const auto is_prefiller = [&](ReplicaId id) { return can_prefill(replicas_[id], prompt); };
  if (prompt.is_prefill_leg) {
    std::erase_if(narrowed_, std::not_fn(is_prefiller));
    return;
  }
  const auto is_alive = [&](ReplicaId id) { return replicas_[id].health.passes_probes(); };
  const bool can_hand_over = prompt.may_split_rooms && std::ranges::any_of(narrowed_, [&](ReplicaId id) {
                               return is_prefiller(id) && is_alive(id);
                             });
  const auto answers = [&](ReplicaId id) {
    return replicas_[id].role != Role::prefill && (replicas_[id].handover != Handover::required || can_hand_over);
  };
  const auto can_answer = [&](ReplicaId id) {
    return answers(id) && (now ? replicas_[id].health.usable(*now) : is_alive(id)) &&
           std::ranges::count(tried, id) == 0;
  };
  if (std::ranges::any_of(narrowed_, can_answer)) {
    std::erase_if(narrowed_, std::not_fn(answers));
  } else if (prompt.may_split_rooms) {
    std::erase_if(narrowed_,
                  [&](ReplicaId id) { return !answers(id) && replicas_[id].handover == Handover::required; });
  }
}

std::span<const ReplicaId> Fleet::narrowed(const Fingerprint& prompt, std::span<const ReplicaId> tried,
                                           std::optional<Time> now) const {
  if (prompt.pinned_to == 0) {
    narrowed_.clear();
    for (const ReplicaId id : serving(prompt.model)) {
      if (may_go_to(replicas_[id], prompt)) narrowed_.push_back(id);
    }
    if (has_roles()) keep_to_roles(prompt, tried, now);
    return narrowed_;
  }
  if (!prompt.subset.empty() && !std::ranges::binary_search(prompt.subset, prompt.pinned_to)) return {};
  const auto id = find(prompt.pinned_to);
  return id ? std::span(&replicas_[*id].id, 1) : std::span<const ReplicaId>();
}

std::optional<ReplicaId> Fleet::find(Hash key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

void Fleet::ungroup(const Replica& replica) {
  if (replica.membership == Replica::Membership::removed) return leave(removed_, replica.id);
  for (const std::string& model : replica.models) {
    if (--listers_[model] == 0) listers_.erase(model);
  }
  if (replica.membership != Replica::Membership::active) return;
  leave(active_, replica.id);
  if (!replica.models.empty()) leave(listed_, replica.id);
  if (replica.speculative) --speculative_count_;
  if (replica.role != Role::both) --role_count_;
  for (const std::string& name : replica.names) {
    auto& serving = by_model_[name];
    leave(serving, replica.id);
    if (serving.empty()) ++unserved_names_;
  }
}

// A model whose replicas drain or have gone stays known, so that no other model answers in its place.
void Fleet::group(const Replica& replica) {
  if (replica.membership == Replica::Membership::removed) return join(removed_, replica.id);
  for (const std::string& model : replica.models) ++listers_[model];
  const bool active = replica.membership == Replica::Membership::active;
  for (const std::string& name : replica.names) {
    const auto [entry, is_new] = by_model_.try_emplace(name);
    if (is_new) ++unserved_names_;
    if (active && entry->second.empty()) --unserved_names_;
    if (active) join(entry->second, replica.id);
  }
  if (!active) return;
  join(active_, replica.id);
  if (!replica.models.empty()) join(listed_, replica.id);
  if (replica.speculative) ++speculative_count_;
  if (replica.role != Role::both) ++role_count_;
  if (unserved_names_ <= unserved_names_max) return;
  unserved_names_ -= std::erase_if(
      by_model_, [this](const auto& entry) { return entry.second.empty() && !listers_.contains(entry.first); });
}

}  // namespace warmroute::core
