#include "runtime/isolation.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warmroute::runtime {

bool separates_caches(const config::Settings& settings) {
  return std::ranges::any_of(settings.tenants, [&](const config::Tenant& tenant) {
    return tenant.cache_salt != settings.tenants.front().cache_salt;
  });
}

bool must_isolate(const config::Settings& settings, const config::Pool& pool, const ListedReplica& replica) {
  if (pool.tenant_isolation == config::TenantIsolation::off) return false;
  const auto is_served = [&](const std::string& model) {
    return replica.names.empty() ? model == pool.name : replica.lists(model);
  };
  // Any tenant may ask a router, which has its text embedded.
  const bool open_to_all = std::ranges::any_of(settings.routers, is_served, &config::Router::embeddings_model);
  const config::Tenant* first = nullptr;
  for (const config::Tenant& tenant : settings.tenants) {
    if (!open_to_all && !tenant.models.empty() && std::ranges::none_of(tenant.models, is_served)) continue;
    if (first == nullptr) first = &tenant;
    if (tenant.cache_salt != first->cache_salt) return true;
  }
  return false;
}

bool heeds_salt(const config::Pool& pool, Engine engine) {
  if (!pool.send_cache_salt || engine == Engine::llama_cpp) return false;
  return engine != Engine::unknown || pool.tenant_isolation == config::TenantIsolation::salt;
}

std::string isolation_trouble(const config::Settings& settings, const config::Pool& pool,
                              std::span<const wire::ModelEntry> models) {
  const ListedReplica replica({.models = {models.begin(), models.end()}});
  if (heeds_salt(pool, replica.engine) || !must_isolate(settings, pool, replica)) return {};
  if (replica.engine == Engine::llama_cpp) {
    return "llama.cpp has no cache salt, so it reuses no tenant's prompt, and serves tenants only chat, completions "
           "and Responses. Give each tenant replicas and models of its own, or put the tenants in one cache_group";
  }
  const char* cause = pool.send_cache_salt
                          ? "the engine does not list its models as vLLM or SGLang do and may ignore cache_salt"
                          : "the pool has send_cache_salt: false";
  return fmt::format("{}, so it cannot isolate tenants and gets none of their prompts. {}", cause, isolation_advice);
}

}  // namespace warmroute::runtime
