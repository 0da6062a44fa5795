#include "runtime/isolation.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warmroute::runtime {
namespace {

using wire::Engine;

// The releases whose source has been seen to pass the salt on.
struct SaltedSince {
  wire::Release oldest_routes;
  wire::Release known_routes;
};
constexpr SaltedSince vllm_salted_since{.oldest_routes = {0, 11, 0}, .known_routes = {0, 27, 0}};
constexpr SaltedSince sglang_salted_since{.oldest_routes = {0, 5, 6}, .known_routes = {1, 0, 0}};

}  // namespace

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
  const bool open_to_all = std::ranges::any_of(settings.routers, is_served, &config::Router::embeddings_model);
  const config::Tenant* first = nullptr;
  for (const config::Tenant& tenant : settings.tenants) {
    if (!open_to_all && !tenant.models.empty() && std::ranges::none_of(tenant.models, is_served)) continue;
    if (first == nullptr) first = &tenant;
    if (tenant.cache_salt != first->cache_salt) return true;
  }
  return false;
}

Salting salting_of(const config::Pool& pool, const wire::EngineBuild& build) {
  if (!pool.send_cache_salt || build.engine == Engine::llama_cpp) return Salting::nowhere;
  if (pool.tenant_isolation == config::TenantIsolation::salt) return Salting::known_routes;
  if (build.engine == Engine::unknown) return Salting::nowhere;
  const SaltedSince& since = build.engine == Engine::vllm ? vllm_salted_since : sglang_salted_since;
  if (build.release >= since.known_routes) return Salting::known_routes;
  return build.release >= since.oldest_routes || build.release == wire::Release() ? Salting::oldest_routes
                                                                                  : Salting::nowhere;
}

std::string isolation_trouble(const config::Settings& settings, const config::Pool& pool,
                              std::span<const wire::ModelEntry> models) {
  const ListedReplica replica({.models = {models.begin(), models.end()}});
  const Salting salting = salting_of(pool, replica.build);
  if (salting == Salting::known_routes || !must_isolate(settings, pool, replica)) return {};
  const Engine engine = replica.build.engine;
  if (pool.send_cache_salt && (engine == Engine::vllm || engine == Engine::sglang)) {
    return fmt::format("the engine's release is old or unknown and may ignore cache_salt, so it serves tenants {}. {}",
                       salting == Salting::nowhere ? "nothing" : "only chat, completions and Responses",
                       upgrade_advice);
  }
  if (engine == Engine::llama_cpp) {
    return "llama.cpp has no cache salt, so it reuses no tenant's prompt, and serves tenants only chat, completions "
           "and Responses. Give each tenant replicas and models of its own, or put the tenants in one cache_group";
  }
  const char* cause = pool.send_cache_salt
                          ? "the engine does not list its models as vLLM or SGLang do and may ignore cache_salt"
                          : "the pool has send_cache_salt: false";
  return fmt::format("{}, so it cannot isolate tenants and gets none of their prompts. {}", cause, isolation_advice);
}

}  // namespace warmroute::runtime
