#include "pool/models.hpp"

#include <algorithm>
#include <set>

#include "core/fleet/adapter_demand.hpp"

namespace warmroute::pool {
namespace {

// Some engines put the time of asking in their entries, so not all of an entry counts as a change.
bool same_offer(const wire::ModelEntry& left, const wire::ModelEntry& right) {
  return left.id == right.id && left.aliases == right.aliases && left.owner == right.owner &&
         left.context_tokens == right.context_tokens && left.same_as == right.same_as && left.order == right.order;
}

}  // namespace

bool Models::observe(const Backend& backend, const ModelList& models) {
  const engines::Build build = backend.build();
  const ReplicaListing known = of(backend);
  if (known.build == build && std::ranges::equal(models, *known.models, same_offer)) return false;
  std::vector<std::string> names;
  std::vector<std::string> aliases;
  std::uint64_t context_tokens = 0;
  for (const auto& model : models) {
    (model.same_as.empty() ? names : aliases).push_back(model.id);
    context_tokens = std::max(context_tokens, model.context_tokens);
    aliases.insert(aliases.end(), model.aliases.begin(), model.aliases.end());
  }
  const ReplicaListing listing{.key = known.key, .models = std::make_shared<const ModelList>(models), .build = build};
  return scheduler_.change([&](Routing& routing, Time) {
    if (!routing.has(backend)) return false;
    routing.router.observe_context(backend.id, context_tokens);
    routing.router.observe_models(backend.id, std::move(names), std::move(aliases));
    routing.listings[backend.id] = listing;
    return true;
  });
}

void Models::observe_loaded(const Backend& backend, std::optional<std::vector<std::string>> models) {
  if (models) {
    const std::set<std::string> ids(models->begin(), models->end());
    const auto listed = of(backend).models;
    for (const wire::ModelEntry& model : *listed) {
      if (ids.contains(model.id)) models->insert(models->end(), model.aliases.begin(), model.aliases.end());
    }
  }
  scheduler_.change(backend,
                    [&](Routing& routing, Time) { routing.router.observe_loaded(backend.id, std::move(models)); });
}

ReplicaListing Models::of(const Backend& backend) const {
  return scheduler_.read([&](const Routing& routing, Time) {
    return routing.backends[backend.id].get() == &backend ? routing.listings[backend.id] : ReplicaListing();
  });
}

std::vector<ReplicaListing> Models::of_all() const {
  return scheduler_.read([](const Routing& routing, Time) {
    auto listings = routing.listings;
    std::erase_if(listings, [](const ReplicaListing& listing) { return listing.key == 0; });
    return listings;
  });
}

bool Models::are_listed() const {
  return scheduler_.read([](const Routing& routing, Time) { return routing.router.fleet().model_count() > 0; });
}

std::vector<std::string> Models::scarce_adapters() const {
  return scheduler_.read(
      [](const Routing& routing, Time now) { return core::scarce_adapters(routing.router.fleet(), now); });
}

std::vector<std::shared_ptr<const Backend>> Models::resolvers_of(std::string_view adapter) const {
  return scheduler_.read([adapter](const Routing& routing, Time now) {
    const auto can_resolve = [&](core::ReplicaId id) {
      return !routing.listings[id].build.kind->resolving_path.empty();
    };
    std::vector<std::shared_ptr<const Backend>> backends;
    for (const core::ReplicaId id : core::idlest_without(adapter, routing.router.fleet(), can_resolve, now)) {
      backends.push_back(routing.backends[id]);
    }
    return backends;
  });
}

}  // namespace warmroute::pool
