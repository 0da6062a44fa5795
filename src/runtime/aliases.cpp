#include "runtime/aliases.hpp"

#include <algorithm>

#include "pool/pool.hpp"

namespace warmroute::runtime {
namespace {

Version version_of(const config::AliasTarget& target, const std::string& alias, const Directory& directory) {
  Version version{.model = target.model, .pool = directory.pool_named(target.pool), .weight = target.weight};
  version.label = target.pool + (target.pool.empty() || target.model.empty() ? "" : "/") + target.model;
  if (!version.model.empty()) return version;
  version.model = alias;
  if (directory.lists(*version.pool, alias)) return version;
  for (const ListedReplica& replica : directory.replicas_of(*version.pool)) {
    if (replica.names.empty()) continue;
    version.model = replica.names.front();
    return version;
  }
  version.model = target.pool;  // which is what a pool without a list serves
  return version;
}

void add_weighted_pools(Aliases& aliases, const config::Settings& settings, const Directory& directory) {
  for (const wire::ModelEntry& model : directory.models()) {
    Alias alias{.is_declared = false};
    bool has_weights = false;
    for (const config::Pool& own : settings.pools) {
      pool::Pool* pool = directory.pool_named(own.name);
      if (!directory.lists(*pool, model.id)) continue;
      has_weights = has_weights || own.has_weight;
      alias.versions.push_back({.label = own.name, .model = model.id, .pool = pool, .weight = own.weight});
    }
    const bool takes_any = std::ranges::any_of(alias.versions, [](const Version& each) { return each.weight > 0; });
    if (has_weights && takes_any && alias.versions.size() > 1) aliases.emplace(model.id, std::move(alias));
  }
}

}  // namespace

Aliases aliases_for(const config::Settings& settings, const Directory& directory) {
  Aliases aliases;
  for (const config::Alias& alias : settings.aliases) {
    for (const config::AliasTarget& target : alias.targets)
      aliases[alias.name].versions.push_back(version_of(target, alias.name, directory));
  }
  if (std::ranges::any_of(settings.pools, &config::Pool::has_weight)) add_weighted_pools(aliases, settings, directory);
  return aliases;
}

bool has_idle_weight(const config::Pool& pool, const config::Settings& settings, const Aliases& aliases) {
  const auto weighs_it = [&pool](const auto& entry) {
    return !entry.second.is_declared && std::ranges::count(entry.second.versions, pool.name, &Version::label) > 0;
  };
  return pool.has_weight && std::ranges::count(settings.pools, pool.endpoint, &config::Pool::endpoint) == 1 &&
         std::ranges::none_of(aliases, weighs_it);
}

VersionTally AliasHistory::tally(std::string_view alias, const Version& version) const {
  const std::scoped_lock lock(mutex_);
  const auto found = tallies_.find(key_of(alias, version));
  return found == tallies_.end() ? VersionTally() : found->second;
}

}  // namespace warmroute::runtime
