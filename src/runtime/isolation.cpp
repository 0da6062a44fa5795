#include "runtime/isolation.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warmroute::runtime {

std::string upgrade_advice(const engines::Kind& kind) {
  const engines::Release& since = kind.isolation.salts_all_since;
  return fmt::format("Use {} {}.{} or later, and let the gateway reach its {}", kind.title, since[0], since[1],
                     kind.release_paths.front());
}

bool separates_caches(const config::Settings& settings) {
  return std::ranges::any_of(settings.tenants, [&](const config::Tenant& tenant) {
    return tenant.cache_salt != settings.tenants.front().cache_salt;
  });
}

bool must_isolate(const config::Settings& settings, const config::Pool& pool, const ListedReplica& replica) {
  if (pool.tenant_isolation == config::TenantIsolation::none) return false;
  const auto is_served = [&](const std::string& model) {
    return replica.names.empty() ? model == pool.name : replica.lists(model);
  };
  // Any tenant may ask a router, which has its text embedded.
  const bool open_to_all = std::ranges::any_of(settings.routers, is_served, &config::RouterSettings::embeddings_model);
  const config::Tenant* first = nullptr;
  for (const config::Tenant& tenant : settings.tenants) {
    if (!open_to_all && !tenant.models.empty() && std::ranges::none_of(tenant.models, is_served)) continue;
    if (first == nullptr) first = &tenant;
    if (tenant.cache_salt != first->cache_salt) return true;
  }
  return false;
}

Salting salting_of(const config::Pool& pool, const engines::Build& build) {
  const engines::Isolation& isolation = build.kind->isolation;
  if (!pool.send_cache_salt || !isolation.uncached_paths.empty()) return Salting::nowhere;
  if (pool.tenant_isolation == config::TenantIsolation::salt) return Salting::known_routes;
  if (isolation.salted_paths.empty()) return Salting::nowhere;
  if (build.release >= isolation.salts_all_since) return Salting::known_routes;
  const bool salts_some = build.release >= isolation.salts_first_since || build.release == engines::Release();
  return salts_some ? Salting::oldest_routes : Salting::nowhere;
}

std::string isolation_trouble(const config::Settings& settings, const config::Pool& pool,
                              const pool::ReplicaListing& listing) {
  const ListedReplica replica(listing);
  const Salting salting = salting_of(pool, replica.build);
  if (salting == Salting::known_routes || !must_isolate(settings, pool, replica)) return {};
  const engines::Kind& kind = *replica.build.kind;
  if (pool.send_cache_salt && !kind.isolation.salted_paths.empty()) {
    return fmt::format("the engine's release is old or unknown and may ignore cache_salt, so it serves tenants {}. {}",
                       salting == Salting::nowhere ? "nothing" : "only chat, completions and Responses",
                       upgrade_advice(kind));
  }
  if (!kind.isolation.uncached_paths.empty()) {
    return fmt::format(
        "{} has no cache salt, so it reuses no tenant's prompt, and serves tenants only chat, completions and "
        "Responses. Give each tenant replicas and models of its own, or put the tenants in one cache_group",
        kind.title);
  }
  const char* cause = pool.send_cache_salt
                          ? "the engine does not list its models as vLLM or SGLang do and may ignore cache_salt"
                          : "the pool has send_cache_salt: false";
  return fmt::format("{}, so it cannot isolate tenants and gets none of their prompts. {}", cause, isolation_advice);
}

}  // namespace warmroute::runtime
