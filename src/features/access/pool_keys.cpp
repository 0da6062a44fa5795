#include "features/access/access.hpp"

#include <algorithm>
#include <array>

#include "apis/apis.hpp"
#include "apis/control_paths.hpp"
#include "apis/credentials.hpp"
#include "runtime/model_routers.hpp"

namespace warmroute::features {
namespace {

// A health check, which cannot bring a key and is lent none.
bool needs_no_key(const net::Head& request) {
  if (request.chunked || request.content_length > 0U) return false;
  const bool reads = request.method == "GET" || request.method == "HEAD";
  constexpr auto checks = std::to_array<std::string_view>({"/health", "/ping", "/ready", "/readyz"});
  return reads && std::ranges::count(checks, apis::bare_path(request)) > 0;
}

// vLLM's key guards no others.
bool is_guarded_by_all(std::string_view path) {
  constexpr auto prefixes = std::to_array<std::string_view>({"/v1/", "/v2/", "/inference/", "/cohere/"});
  return std::ranges::any_of(prefixes, [path](std::string_view prefix) { return path.starts_with(prefix); });
}

bool lends_key(const config::Pool& pool, const net::Head& request) {
  return !pool.api_key.empty() && (pool.lend_api_key || apis::presents_key(request, pool.api_key));
}

bool is_locked(const pool::Pool& pool, const Request& request) {
  const net::Head& head = request.client.request();
  if (const config::Pool* settings = request.snapshot->settings_of(pool)) {
    return !settings->api_key.empty() && !lends_key(*settings, head);
  }
  // A pool that a reload has dropped serves on for a while.
  return std::ranges::any_of(pool.members.backends(), [&](const auto& backend) {
    return !backend->api_key.empty() && !apis::presents_key(head, backend->api_key);
  });
}

wire::Problem no_pool_key(const net::Head& request) {
  return {401, apis::has_credentials(request) ? "invalid_api_key" : "missing_credentials",
          "Send the engines' API key as a bearer token or in x-api-key. To serve clients without it, the gateway "
          "needs tenants, access_keys, or lend_api_key on the pool."};
}

wire::Problem unguarded_path() {
  return {
      403, "path_not_allowed",
      "The engines want a key, and would not check it on this path. Use a path under /v1, give the pool api_key_env "
      "so that the gateway checks the key, or list the path in the gateway's allow_paths setting."};
}

std::vector<std::string_view> models_behind(std::string_view name, const runtime::Snapshot& snapshot) {
  for (const auto& router : snapshot.routers) {
    if (name == std::string(config::router_prefix) + router->settings().name) return router->models();
  }
  for (const config::Cascade& cascade : snapshot.settings->cascades) {
    if (name == std::string(config::cascade_prefix) + cascade.name) return {cascade.small_model, cascade.large_model};
  }
  return {};
}

}  // namespace

void close_locked_pools(Request& request) {
  apis::ClosedPools& closed = request.caller.closed;
  closed.pools.clear();
  if (request.caller.authenticated) return;
  const auto& settings = request.settings().pools;
  const bool has_dropped_pools = request.snapshot->directory.pools().size() != settings.size();
  if (!has_dropped_pools && std::ranges::all_of(settings, &std::string::empty, &config::Pool::api_key)) return;
  for (const auto& pool : request.snapshot->directory.pools()) {
    if (is_locked(*pool, request)) closed.pools.push_back(pool.get());
  }
  if (closed.pools.empty()) return;
  if (needs_no_key(request.client.request())) closed.pools.clear();
  closed.refusal = no_pool_key(request.client.request());
}

void close_unguarded_pools(Request& request) {
  const net::Head& head = request.call->request();
  if (request.caller.authenticated || is_guarded_by_all(head.path())) return;
  const auto is_unguarded = [](const auto& backend) { return static_cast<bool>(backend->guards_only_some_paths); };
  for (const auto& pool : request.snapshot->directory.pools()) {
    if (!pool->has_had_unguarded_paths || request.caller.closed.has(pool.get())) continue;
    if (needs_no_key(head) || apis::is_allowed_path(head.path(), request.settings().allow_paths)) return;
    if (std::ranges::none_of(pool->members.backends(), is_unguarded)) continue;
    request.caller.closed.pools.push_back(pool.get());
    request.caller.closed.refusal = unguarded_path();
  }
}

bool keep_to_guarded(Request& request, const pool::Pool& pool) {
  const net::Head& head = request.call->request();
  if (request.caller.authenticated || is_guarded_by_all(head.path()) || needs_no_key(head)) return true;
  if (apis::is_allowed_path(head.path(), request.settings().allow_paths)) return true;
  const auto backends = pool.members.backends();
  std::vector<Hash> keys;
  const auto is_safe = [](const auto& backend) {
    return !backend->api_key.empty() || (backend->guard_is_known && !backend->guards_only_some_paths);
  };
  if (std::ranges::all_of(backends, is_safe)) return true;
  for (const auto& backend : backends) {
    if (is_safe(backend)) keys.push_back(backend->key());
  }
  return request.prompt.confine_to(std::move(keys));
}

bool has_open_pool(Request& request) {
  const std::size_t closed = request.caller.closed.pools.size();
  return closed == 0 || closed < request.snapshot->directory.pools().size() ||
         request.fail(request.caller.closed.refusal);
}

bool may_use_all_models(Request& request) {
  if (request.caller.closed.pools.empty()) return true;
  const auto is_closed = [&](std::string_view model) {
    return request.caller.closed.hide(model, request.snapshot->directory);
  };
  return std::ranges::none_of(models_behind(request.prompt.model, *request.snapshot), is_closed) ||
         request.fail(request.caller.closed.refusal);
}

bool is_vouched_for(const Request& request) {
  if (request.caller.authenticated) return true;
  if (request.attempt.backend() == nullptr) return false;
  const std::string& key = request.lease().backend()->api_key;
  if (key.empty()) return false;
  // By the settings that the request began with, which may be older than the replica's key.
  const config::Pool* pool = request.snapshot->settings_of(request.lease().pool());
  return (pool != nullptr && lends_key(*pool, request.client.request())) ||
         apis::presents_key(request.client.request(), key);
}

}  // namespace warmroute::features
