#include "admin/replica_calls.hpp"

#include <optional>

#include "admin/json.hpp"
#include "telemetry/log.hpp"
#include "wire/error_body.hpp"

namespace warmroute::admin {
namespace {

constexpr std::string_view root = "/api/replicas";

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

class ReplicaCalls {
 public:
  ReplicaCalls(const runtime::Runtime& runtime, runtime::Roster& roster, runtime::Kept& kept)
      : runtime_(runtime), roster_(roster), kept_(kept) {}

  [[nodiscard]] JsonReply show(std::string_view name, unsigned status = 200) const {
    const auto found = find(runtime_, name);
    return found ? JsonReply{.status = status, .body = text_of(*found)} : unknown_replica();
  }

  JsonReply add(std::string_view body) {
    const auto newcomer = runtime::read_newcomer(body);
    if (!newcomer) return refuse(400, "invalid_replica", newcomer.error().message);
    if (newcomer->lease) {
      const auto granted = kept_.registrations.grant(*newcomer);
      if (!granted) return refuse(409, "conflict", granted.error().message);
      if (!granted->is_renewal) kept_.drains.follow();  // its lease may have lapsed only because we were down
      return show(granted->name, granted->is_renewal ? 200 : 201);
    }
    const auto name = roster_.add(newcomer->pool, newcomer->backend);
    if (!name) return refuse(409, "conflict", name.error().message);
    telemetry::log(telemetry::Level::info, "{} ({}) was added through the admin port", *name,
                   to_string(newcomer->backend.url));
    return welcome(*name);
  }

  JsonReply remove(std::string_view name) {
    auto found = find(runtime_, name);
    if (!found) return unknown_replica();
    if (!kept_.registrations.end(found->replica.backend->url)) {
      const auto removed = roster_.remove(std::string(name));
      if (!removed) return refuse(409, "conflict", removed.error().message);
      telemetry::log(telemetry::Level::info, "{} was removed through the admin port", name);
    }
    found->replica.membership = core::Replica::Membership::removed;
    return {.body = text_of(*found)};
  }

  JsonReply set_draining(std::string_view name, bool draining) {
    const auto found = find(runtime_, name);
    if (!found) return unknown_replica();
    if (!kept_.drains.order(*found->pool, *found->replica.backend, draining)) {
      return refuse(409, "conflict", "That replica has been removed.");
    }
    const auto changed = find(runtime_, name);
    if (!draining && changed && changed->replica.membership == core::Replica::Membership::draining) {
      return refuse(409, "conflict", "Its pod is terminating or not ready. It takes requests once Kubernetes says so.");
    }
    telemetry::log(telemetry::Level::info, "{} was {} through the admin port", name, draining ? "drained" : "resumed");
    return show(name);
  }

 private:
  JsonReply welcome(std::string_view name) {
    if (const auto found = find(runtime_, name)) kept_.drains.lift(*found->pool, found->replica.backend->url);
    return show(name, 201);
  }

  [[nodiscard]] std::string text_of(const Found& found) const {
    const pool::Backend& backend = *found.replica.backend;
    const auto lease = kept_.registrations.time_left(backend.url);
    Json json = replica_json(found.replica);
    json["pool"] = found.pool->name;
    json["gateways_pending"] = or_null(kept_.drains.gateways_pending(*found.pool, backend));
    json["lease_seconds"] = lease ? Json(to_seconds(*lease)) : Json();
    return to_text(json);
  }

  const runtime::Runtime& runtime_;
  runtime::Roster& roster_;
  runtime::Kept& kept_;
};

}  // namespace

bool is_replica_call(std::string_view path) {
  return path.starts_with(root) && (path.size() == root.size() || path[root.size()] == '/');
}

JsonReply replica_call(const net::Head& request, std::string_view body, runtime::Runtime& runtime,
                       runtime::Roster& roster, runtime::Kept& kept) {
  ReplicaCalls calls(runtime, roster, kept);
  auto rest = request.path().substr(root.size());
  if (!rest.empty()) rest.remove_prefix(1);
  const auto name = rest.substr(0, rest.find('/'));
  const auto action = rest.substr(name.size());
  const std::string& method = request.method;

  if (method == "GET" || method == "HEAD") return action.empty() && !name.empty() ? calls.show(name) : unknown_call();
  if (runtime.stage() == runtime::Stage::replaced) {
    return refuse(503, "shutting_down", "Another process has taken over. Call again, on a new connection.");
  }
  if (name.empty()) return method == "POST" && action.empty() ? calls.add(body) : unknown_call();
  if (method == "DELETE" && action.empty()) return calls.remove(name);
  if (method != "POST" || (action != "/drain" && action != "/resume")) return unknown_call();
  return calls.set_draining(name, action == "/drain");
}

}  // namespace warmroute::admin
