#include "admin/warm_calls.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "admin/json.hpp"
#include "config/warm_prefix.hpp"
#include "warming/request_text.hpp"
#include "wire/error_body.hpp"

namespace warmroute::admin {
namespace {

constexpr std::string_view warm_root = "/api/warm";

JsonReply warm_refusal(unsigned status, const char* code, const std::string& message) {
  return {.status = status, .body = wire::openai_error_body({status, code, message})};
}

Json declared_json(const warming::DeclaredStatus& declared, const pool::PoolStatus& pool) {
  Json loaded_on = Json::array();
  for (const auto& replica : pool.replicas) {
    if (std::ranges::count(declared.loaded_on, replica.backend->id) > 0) loaded_on.push_back(replica.backend->name);
  }
  return {{"id", std::to_string(declared.id)},
          {"source", declared.origin == warming::Origin::settings ? "settings" : "admin"},
          {"model", declared.model},
          {"bytes", declared.prefix_bytes},
          {"loaded_on", std::move(loaded_on)}};
}

Result<warming::SharedRequest> read_prefix(std::string_view body, const std::string& pool_name,
                                           const config::Settings& settings) {
  auto request = warming::declared_request(body);  // which bounds the depth
  const auto pool = std::ranges::find(settings.pools, pool_name, &config::Pool::name);
  if (!request || pool == settings.pools.end()) return request;
  const auto salted = config::salted_prefix(std::string(body), *pool, settings.tenants);
  if (!salted) return salted.error();
  return warming::declared_request(*salted);
}

JsonReply declare_prefix(pool::Pool& pool, std::string_view body, const config::Settings& settings) {
  auto request = read_prefix(body, pool.name, settings);
  if (!request) return warm_refusal(400, "invalid_prefix", request.error().message);
  const auto id = pool.warming.declare(*request);
  if (!id) {
    return warm_refusal(
        409, "conflict",
        fmt::format("A pool takes {} prefixes this way. Delete one first.", warming::Warmer::declared_max));
  }
  return {.status = 201, .body = to_text({{"id", std::to_string(*id)}, {"pool", pool.name}})};
}

JsonReply withdraw_prefix(pool::Pool& pool, std::string_view id) {
  const auto status = pool::status_of(pool);
  for (const auto& declared : status.warming.declared) {
    if (std::to_string(declared.id) != id) continue;
    if (declared.origin == warming::Origin::settings) {
      return warm_refusal(409, "conflict", "That prefix is in the settings. Take it out there, and reload.");
    }
    pool.warming.withdraw(declared.id);
    return {.body = to_text(declared_json(declared, status))};
  }
  return warm_refusal(404, "prefix_not_found", "The pool has no prefix with that id. GET /api/warm lists them.");
}

}  // namespace

Json warming_json(const pool::PoolStatus& pool) {
  const warming::Status& warming = pool.warming;
  Json declared = Json::array();
  for (const auto& each : warming.declared) declared.push_back(declared_json(each, pool));
  const observe::Measured& measured = pool.figures.measured;
  return {{"keep_warm", warming.automatic ? "auto" : "declared"},
          {"standby", warming.standby},
          {"declared", std::move(declared)},
          {"found_prefixes", warming.found},
          {"kept_prefixes", warming.kept},
          {"text_bytes", warming.text_bytes},
          {"requests", measured.warming_requests},
          {"failures", measured.warming_failures},
          {"computed_tokens", measured.warming_tokens}};
}

bool is_warm_call(std::string_view path) {
  return path.starts_with(warm_root) && (path.size() == warm_root.size() || path[warm_root.size()] == '/');
}

JsonReply warm_call(const net::Head& request, std::string_view pool_name, std::string_view body,
                    const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  const auto& pools = snapshot->directory.pools();
  const auto pool = std::ranges::find_if(
      pools, [&](const auto& each) { return pool_name.empty() ? pools.size() == 1 : each->name == pool_name; });
  if (pool == pools.end()) {
    return warm_refusal(404, "pool_not_found", "Name a pool with ?pool=NAME. /api/status lists them.");
  }
  const auto id = request.path().substr(std::min(request.path().size(), warm_root.size() + 1));
  const std::string& method = request.method;
  if (id.empty() && (method == "GET" || method == "HEAD"))
    return {.body = to_text(warming_json(pool::status_of(**pool)))};
  if (id.empty() && method == "POST") return declare_prefix(**pool, body, *snapshot->settings);
  if (!id.empty() && method == "DELETE") return withdraw_prefix(**pool, id);
  return warm_refusal(405, "unknown_call", "The calls are GET and POST /api/warm, and DELETE /api/warm/ID.");
}

}  // namespace warmroute::admin
