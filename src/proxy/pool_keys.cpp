#include "proxy/pool_keys.hpp"

#include <algorithm>
#include <array>

#include "proxy/apis/apis.hpp"
#include "proxy/control_paths.hpp"
#include "proxy/credentials.hpp"
#include "runtime/model_routers.hpp"

namespace warmroute::proxy {
namespace {

// A health check or a browser's preflight, which cannot bring a key and is lent none.
bool needs_no_key(const net::Head& request) {
  if (request.chunked || request.content_length > 0U) return false;
  if (request.method == "OPTIONS") return request.fields.find("access-control-request-method").has_value();
  const bool reads = request.method == "GET" || request.method == "HEAD";
  constexpr auto checks = std::to_array<std::string_view>({"/health", "/ping", "/ready", "/readyz"});
  return reads && std::ranges::count(checks, bare_path(request)) > 0;
}

// vLLM's key guards no others.
bool is_guarded_by_all(std::string_view path) {
  constexpr auto prefixes = std::to_array<std::string_view>({"/v1/", "/v2/", "/inference/", "/cohere/"});
  return std::ranges::any_of(prefixes, [path](std::string_view prefix) { return path.starts_with(prefix); });
}

bool lends_key(const config::Pool& pool, const net::Head& request) {
  return !pool.api_key.empty() && (pool.lend_api_key || presents_key(request, pool.api_key));
}

bool is_locked(const runtime::Pool& pool, const Request& request) {
  const net::Head& head = request.client.request();
  if (const config::Pool* settings = request.call->settings_of(pool)) {
    return !settings->api_key.empty() && !lends_key(*settings, head);
  }
  // A pool that a reload has dropped serves on for a while.
  return std::ranges::any_of(pool.backends(), [&](const auto& backend) {
    return !backend->api_key.empty() && !presents_key(head, backend->api_key);
  });
}

wire::Problem no_pool_key(const net::Head& request) {
  return {401, has_credentials(request) ? "invalid_api_key" : "missing_credentials",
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
  ClosedPools& closed = request.closed;
  closed.pools.clear();
  if (request.authenticated) return;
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
  if (request.authenticated || is_guarded_by_all(head.path())) return;
  const auto is_unguarded = [](const auto& backend) { return static_cast<bool>(backend->guards_only_some_paths); };
  for (const auto& pool : request.snapshot->directory.pools()) {
    if (!pool->has_had_unguarded_paths() || request.closed.has(pool.get())) continue;
    if (needs_no_key(head) || is_allowed_path(head.path(), request.settings().allow_paths)) return;
    if (std::ranges::none_of(pool->backends(), is_unguarded)) continue;
    request.closed.pools.push_back(pool.get());
    request.closed.refusal = unguarded_path();
  }
}

bool keep_to_guarded(Request& request, const runtime::Pool& pool) {
  const net::Head& head = request.call->request();
  if (request.authenticated || is_guarded_by_all(head.path()) || needs_no_key(head)) return true;
  if (is_allowed_path(head.path(), request.settings().allow_paths)) return true;
  const auto backends = pool.backends();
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
  const std::size_t closed = request.closed.pools.size();
  return closed == 0 || closed < request.snapshot->directory.pools().size() || request.fail(request.closed.refusal);
}

bool may_use_all_models(Request& request) {
  if (request.closed.pools.empty()) return true;
  const auto is_closed = [&](std::string_view model) {
    return request.closed.hide(model, request.snapshot->directory);
  };
  return std::ranges::none_of(models_behind(request.prompt.model, *request.snapshot), is_closed) ||
         request.fail(request.closed.refusal);
}

bool is_vouched_for(const Request& request) {
  if (request.authenticated) return true;
  if (!request.lease || request.lease->waiting()) return false;
  const std::string& key = request.lease->backend()->api_key;
  if (key.empty()) return false;
  // By the settings that the request began with, which may be older than the replica's key.
  const config::Pool* pool = request.call->settings_of(request.lease->pool());
  return (pool != nullptr && lends_key(*pool, request.client.request())) || presents_key(request.client.request(), key);
}

}  // namespace warmroute::proxy
