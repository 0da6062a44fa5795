#include "admin/replica_calls.hpp"

#include <nlohmann/json.hpp>
#include <optional>

#include "admin/admin.hpp"
#include "config/types.hpp"
#include "telemetry/log.hpp"
#include "wire/error_body.hpp"

namespace warmroute::admin {
namespace {

constexpr std::string_view root = "/api/replicas";
constexpr std::size_t call_bytes_max = 8192;

struct Found {
  std::shared_ptr<pool::Pool> pool;
  pool::ReplicaStatus replica;
};

JsonReply refuse(unsigned status, const char* code, const std::string& message) {
  return {.status = status, .body = wire::openai_error_body({status, code, message})};
}

JsonReply unknown_replica() {
  return refuse(404, "replica_not_found", "No replica has that name. /api/status lists them.");
}

JsonReply unknown_call() {
  return refuse(405, "unknown_call",
                "The calls are POST /api/replicas, GET and DELETE /api/replicas/NAME, and POST "
                "/api/replicas/NAME/drain or /resume.");
}

std::optional<Found> find(const runtime::Runtime& runtime, std::string_view name) {
  std::optional<Found> found;
  const auto snapshot = runtime.snapshot();
  for (const auto& pool : snapshot->directory.pools()) {
    auto status = pool::status_of(*pool);
    for (auto& replica : status.replicas) {
      if (replica.backend->name != name) continue;
      // A replica that is on its way out of one pool may have passed its name to one in another.
      if (!found || found->replica.membership == core::Replica::Membership::removed) {
        found = Found{.pool = pool, .replica = std::move(replica)};
      }
    }
  }
  return found;
}

JsonReply show(const runtime::Runtime& runtime, std::string_view name, unsigned status = 200) {
  const auto found = find(runtime, name);
  if (!found) return unknown_replica();
  return {.status = status, .body = status_json(found->pool->name, found->replica)};
}

struct Newcomer {
  std::string pool;
  config::Backend backend;
};

bool is_newcomers_field(const std::string& key, const nlohmann::json& value) {
  if (key == "data_parallel_size") return value.is_number_unsigned() && value <= config::ranks_max;
  return value.is_string() &&
         (key == "url" || key == "pool" || key == "name" || key == "kv_events" || key == "kv_events_replay");
}

Result<HostPort> endpoint_at(const nlohmann::json& json, const std::string& key) {
  if (!json.contains(key)) return HostPort{};
  auto endpoint = config::parse_tcp_endpoint(json.value(key, ""));
  if (!endpoint) return Error{key + ": " + endpoint.error().message};
  return endpoint;
}

Result<Newcomer> read_newcomer(std::string_view body) {
  const Error usage{R"(Send {"url": "http://HOST:PORT"}, with a "pool", a "name", "kv_events" and )"
                    R"("kv_events_replay" if you wish, all as strings, and a "data_parallel_size" up to 256.)"};
  if (body.size() > call_bytes_max) return usage;
  const auto json = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json.contains("url")) return usage;
  for (const auto& entry : json.items()) {
    if (!is_newcomers_field(entry.key(), entry.value())) return usage;
  }
  const auto url = parse_url(json.value("url", ""));
  if (!url) return Error{"url: " + url.error().message};
  const std::string name = json.value("name", "");
  if (!name.empty() && !config::is_name(name)) return Error{"name must be " + config::name().shape.expected};
  const auto events = endpoint_at(json, "kv_events");
  if (!events) return events.error();
  const auto replay = endpoint_at(json, "kv_events_replay");
  if (!replay) return replay.error();
  return Newcomer{.pool = json.value("pool", ""),
                  .backend = {.name = name,
                              .url = *url,
                              .kv_events = *events,
                              .kv_events_replay = *replay,
                              .ranks = json.value("data_parallel_size", 0U)}};
}

JsonReply add(std::string_view body, const runtime::Runtime& runtime, runtime::Roster& roster) {
  const auto newcomer = read_newcomer(body);
  if (!newcomer) return refuse(400, "invalid_replica", newcomer.error().message);
  const auto name = roster.add(newcomer->pool, newcomer->backend);
  if (!name) return refuse(409, "conflict", name.error().message);
  telemetry::log(telemetry::Level::info, "{} ({}) was added through the admin port", *name,
                 to_string(newcomer->backend.url));
  return show(runtime, *name, 201);
}

JsonReply remove(const runtime::Runtime& runtime, runtime::Roster& roster, std::string_view name) {
  auto found = find(runtime, name);
  if (!found) return unknown_replica();
  const auto removed = roster.remove(std::string(name));
  if (!removed) return refuse(409, "conflict", removed.error().message);
  telemetry::log(telemetry::Level::info, "{} was removed through the admin port", name);
  found->replica.membership = core::Replica::Membership::removed;
  return {.body = status_json(found->pool->name, found->replica)};
}

JsonReply set_draining(const runtime::Runtime& runtime, std::string_view name, bool draining) {
  const auto found = find(runtime, name);
  if (!found) return unknown_replica();
  if (!found->pool->members.set_draining(*found->replica.backend, draining)) {
    return refuse(409, "conflict", "That replica has been removed.");
  }
  const auto changed = find(runtime, name);
  if (!draining && changed && changed->replica.membership == core::Replica::Membership::draining) {
    return refuse(409, "conflict", "Its pod is terminating or not ready. It takes requests once Kubernetes says so.");
  }
  telemetry::log(telemetry::Level::info, "{} was {} through the admin port", name, draining ? "drained" : "resumed");
  return show(runtime, name);
}

}  // namespace

bool is_replica_call(std::string_view path) {
  return path.starts_with(root) && (path.size() == root.size() || path[root.size()] == '/');
}

JsonReply replica_call(const net::Head& request, std::string_view body, runtime::Runtime& runtime,
                       runtime::Roster& roster) {
  auto rest = request.path().substr(root.size());
  if (!rest.empty()) rest.remove_prefix(1);
  const auto name = rest.substr(0, rest.find('/'));
  const auto action = rest.substr(name.size());
  const std::string& method = request.method;

  if (method == "GET" || method == "HEAD")
    return action.empty() && !name.empty() ? show(runtime, name) : unknown_call();
  if (runtime.stage() == runtime::Stage::replaced) {
    return refuse(503, "shutting_down", "Another process has taken over. Call again, on a new connection.");
  }
  if (name.empty()) return method == "POST" && action.empty() ? add(body, runtime, roster) : unknown_call();
  if (method == "DELETE" && action.empty()) return remove(runtime, roster, name);
  if (method != "POST" || (action != "/drain" && action != "/resume")) return unknown_call();
  return set_draining(runtime, name, action == "/drain");
}

}  // namespace warmroute::admin
