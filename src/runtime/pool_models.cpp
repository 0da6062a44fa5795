// The part of Pool that knows which replica has which models and adapters.

#include <algorithm>

#include "core/fleet/adapter_demand.hpp"
#include "runtime/pool.hpp"

namespace warmroute::runtime {
namespace {

// Some engines put the time of asking in their entries, so not all of an entry counts as a change.
bool same_offer(const wire::ModelEntry& left, const wire::ModelEntry& right) {
  return left.id == right.id && left.aliases == right.aliases && left.owner == right.owner &&
         left.context_tokens == right.context_tokens && left.same_as == right.same_as && left.order == right.order;
}

}  // namespace

bool Pool::observe_models(const Backend& backend, const std::vector<wire::ModelEntry>& models) {
  const engines::Build build = backend.build();
  const std::scoped_lock lock(mutex_);
  Member& member = members_[backend.id];
  if (!is_current(backend) || (member.build == build && std::ranges::equal(models, member.models, same_offer))) {
    return false;
  }
  std::vector<std::string> names;
  std::vector<std::string> aliases;
  std::uint64_t context_tokens = 0;
  for (const auto& model : models) {
    (model.same_as.empty() ? names : aliases).push_back(model.id);
    context_tokens = std::max(context_tokens, model.context_tokens);
    aliases.insert(aliases.end(), model.aliases.begin(), model.aliases.end());
  }
  member.models = models;
  member.build = build;
  router_.observe_context(backend.id, context_tokens);
  router_.observe_models(backend.id, std::move(names), std::move(aliases));
  return true;
}

std::vector<wire::ModelEntry> Pool::models_of(const Backend& backend) const {
  const std::scoped_lock lock(mutex_);
  return is_current(backend) ? members_[backend.id].models : std::vector<wire::ModelEntry>();
}

void Pool::observe_loaded(const Backend& backend, std::optional<std::vector<std::string>> models) {
  const std::scoped_lock lock(mutex_);
  if (!is_current(backend)) return;
  if (models) {
    const std::set<std::string> ids(models->begin(), models->end());
    for (const wire::ModelEntry& model : members_[backend.id].models) {
      if (ids.contains(model.id)) models->insert(models->end(), model.aliases.begin(), model.aliases.end());
    }
  }
  router_.observe_loaded(backend.id, std::move(models));
}

std::vector<std::shared_ptr<const Backend>> Pool::usable_backends() const {
  const std::scoped_lock lock(mutex_);
  const Time now = Clock::now();
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const core::ReplicaId id : router_.fleet().active()) {
    if (router_.fleet()[id].health.usable(now)) backends.push_back(members_[id].backend);
  }
  return backends;
}

std::vector<std::string> Pool::scarce_adapters() const {
  const std::scoped_lock lock(mutex_);
  return core::scarce_adapters(router_.fleet(), Clock::now());
}

std::vector<std::shared_ptr<const Backend>> Pool::resolvers_of(std::string_view adapter) const {
  const std::scoped_lock lock(mutex_);
  const auto can_resolve = [this](core::ReplicaId id) { return !members_[id].build.kind->resolving_path.empty(); };
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const core::ReplicaId id : core::idlest_without(adapter, router_.fleet(), can_resolve, Clock::now())) {
    backends.push_back(members_[id].backend);
  }
  return backends;
}

}  // namespace warmroute::runtime
