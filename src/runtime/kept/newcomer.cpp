#include "runtime/kept/newcomer.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "config/amounts.hpp"
#include "config/types.hpp"

namespace warmroute::runtime {
namespace {

constexpr std::size_t call_bytes_max = 8192;

bool is_newcomers_field(const std::string& key, const Json& value) {
  if (key == "data_parallel_size") return value.is_number_unsigned() && value <= config::ranks_max;
  return key == "lease" || (value.is_string() && (key == "url" || key == "pool" || key == "name" || key == "role" ||
                                                  key == "kv_events" || key == "kv_events_replay"));
}

Result<HostPort> endpoint_at(const Json& json, const std::string& key) {
  if (!json.contains(key)) return HostPort{};
  auto endpoint = config::parse_tcp_endpoint(json.value(key, ""));
  if (!endpoint) return Error{key + ": " + endpoint.error().message};
  return endpoint;
}

Result<std::optional<Duration>> lease_in(const Json& json) {
  if (!json.contains("lease")) return std::optional<Duration>();
  const auto count = config::parse_milliseconds(json_as<std::string_view>(json["lease"]).value_or(""));
  if (!count || *count < 1000 || std::cmp_greater(*count, Newcomer::lease_max / 1ms)) {
    return Error{R"(lease must be a time from 1s to 24h, with its unit, such as "30s")"};
  }
  return std::optional<Duration>(std::chrono::milliseconds(*count));
}

// Gateways that are told of several replicas at once could not agree on numbers.
std::string name_from(const Url& url) {
  std::string name = fmt::format("{}-{}", url.address.host, url.address.port);
  if (config::is_name(name) && url.base_path.empty()) return name;
  return fmt::format("replica-{:x}", hash_bytes(to_string(url)));
}

}  // namespace

Result<Newcomer> read_newcomer(std::string_view body) {
  const Error usage{
      R"(Send {"url": "http://HOST:PORT"}, with a "pool", a "name", a "lease", a "role", "kv_events" and )"
      R"("kv_events_replay" if you wish, all as strings, and a "data_parallel_size" up to 256.)"};
  if (body.size() > call_bytes_max) return usage;
  const Json json = parse_json(body);
  if (!json.is_object() || !json.contains("url")) return usage;
  for (const auto& entry : json.items()) {
    if (!is_newcomers_field(entry.key(), entry.value())) return usage;
  }
  const auto url = parse_url(json.value("url", ""));
  if (!url) return Error{"url: " + url.error().message};
  const std::string name = json.value("name", "");
  if (!name.empty() && !config::is_name(name)) return Error{"name must be " + config::name().shape.expected};
  const auto* const role = std::ranges::find(role_names, json.value("role", std::string(to_string(Role::both))));
  if (role == role_names.end()) return Error{"role must be " + config::index_in(role_names).shape.expected};
  const auto events = endpoint_at(json, "kv_events");
  if (!events) return events.error();
  const auto replay = endpoint_at(json, "kv_events_replay");
  if (!replay) return replay.error();
  const auto lease = lease_in(json);
  if (!lease) return lease.error();
  return Newcomer{.pool = json.value("pool", ""),
                  .backend = {.name = name.empty() && *lease ? name_from(*url) : name,
                              .url = *url,
                              .kv_events = *events,
                              .kv_events_replay = *replay,
                              .ranks = json.value("data_parallel_size", 0U),
                              .role = static_cast<Role>(role - role_names.begin())},
                  .lease = *lease};
}

std::string to_string(const Newcomer& newcomer) {
  const config::Backend& backend = newcomer.backend;
  // Reading drops one closing /v1.
  Json json{{"url", to_string(backend.url) + "/v1"},
            {"pool", newcomer.pool},
            {"name", backend.name},
            {"role", to_string(backend.role)},
            {"data_parallel_size", backend.ranks}};
  if (backend.kv_events.port != 0) json["kv_events"] = "tcp://" + to_string(backend.kv_events);
  if (backend.kv_events_replay.port != 0) json["kv_events_replay"] = "tcp://" + to_string(backend.kv_events_replay);
  if (newcomer.lease) json["lease"] = config::show_milliseconds(*newcomer.lease / 1ms);
  return json.dump();
}

}  // namespace warmroute::runtime
