#include <array>
#include <cmath>

#include "admin/admin.hpp"
#include "admin/json.hpp"
#include "admin/kv_events.hpp"
#include "base/version.hpp"
#include "runtime/model_routers.hpp"
#include "telemetry/log.hpp"

namespace warmroute::admin {
namespace {

std::set<std::string_view> names_in(const pool::ModelList& models) {
  std::set<std::string_view> names;
  for (const wire::ModelEntry& model : models) {
    names.insert(model.id);
    names.insert(model.aliases.begin(), model.aliases.end());
  }
  return names;
}

constexpr std::array membership_names{"active", "draining", "removed"};

Json capacity_json(const pool::ReplicaStatus& replica) {
  if (replica.capacity_source == core::CapacitySource::assumed) return nullptr;
  return {{"tokens", std::llround(replica.capacity_tokens)},
          {"source", replica.capacity_source == core::CapacitySource::reported ? "reported" : "learned"}};
}

Json engine_json(const engines::Build& build) {
  if (build.kind == &engines::unknown) return nullptr;
  const auto [major, minor, patch] = build.release;
  return {
      {"kind", build.kind->name},
      {"version", build.release == engines::Release() ? Json() : Json(fmt::format("{}.{}.{}", major, minor, patch))}};
}

Json ejection_json(const std::optional<core::Health::Ejection>& ejection) {
  if (!ejection) return nullptr;
  return {{"age_seconds", to_seconds(Clock::now() - ejection->at)}, {"cause", core::ejection_text(ejection->cause)}};
}

Json response_cache_json(const std::optional<pool::ResponseCacheStatus>& cache) {
  if (!cache) return nullptr;
  return {{"hits", cache->hits},
          {"shared", cache->shared},
          {"misses", cache->misses},
          {"answers", cache->answers},
          {"bytes", cache->bytes}};
}

Json shared_state_json(const std::optional<runtime::SharingStatus>& sharing) {
  if (!sharing) return nullptr;
  return {{"state", !sharing->connected  ? "down"
                    : sharing->caught_up ? "up"
                                         : "catching_up"},
          {"gateways", sharing->gateways},
          {"warms", sharing->warms},
          {"lag_seconds", to_seconds(sharing->lag)},
          {"sent_bytes", sharing->sent_bytes},
          {"received_bytes", sharing->received_bytes},
          {"lost_events", sharing->lost_events},
          {"unreadable_batches", sharing->unreadable_batches}};
}

Json dropped_lines_json(const telemetry::AccessLog* access_log, const telemetry::Recorder* recorder) {
  return {{"log", telemetry::dropped_log_lines()},
          {"access_log", access_log == nullptr ? Json() : Json(access_log->dropped_lines())},
          {"record", recorder == nullptr ? Json() : Json(recorder->dropped_lines())}};
}

Json role_json(const pool::PoolStatus& pool, bool prefills) {
  std::uint32_t replicas = 0;
  std::uint32_t in_flight = 0;
  double queued_seconds = 0;
  double running_share = 0;
  for (const pool::ReplicaStatus& replica : pool.replicas) {
    if ((replica.role == Role::prefill) != prefills || !replica.usable) continue;
    ++replicas;
    in_flight += replica.in_flight + replica.in_flight_elsewhere;
    queued_seconds += replica.queued_prefill_seconds;
    running_share += replica.running_share;
  }
  return {{"replicas", replicas},
          {"in_flight", in_flight},
          {"queued_prefill_seconds", replicas > 0 ? Json(queued_seconds / replicas) : Json()},
          {"memory_share", replicas > 0 ? Json(running_share / replicas) : Json()}};
}

Json split_json(const pool::PoolStatus& pool) {
  const auto has_role = [](const pool::ReplicaStatus& replica) { return replica.role != Role::both; };
  if (std::ranges::none_of(pool.replicas, has_role)) return nullptr;
  const core::SplitStatus& split = pool.split;
  const double tokens_per_second = split.transfer_bytes_per_second / nominal_bytes_per_token;
  return {{"prefill", role_json(pool, true)},
          {"decode", role_json(pool, false)},
          {"split_requests", split.split_requests},
          {"transfer_tokens_per_second", tokens_per_second > 0 ? Json(std::llround(tokens_per_second)) : Json()},
          {"wanted_prefill_share", or_null(split.wanted_prefill_share)}};
}

Json overload_json(const core::Overload& overload) {
  const bool lacks_cache = overload.shortage == core::Shortage::cache;
  return {{"short_of", overload.shortage == core::Shortage::none ? Json() : Json(to_string(overload.shortage))},
          {"waiting_for_cache", overload.held},
          {"waiting_for_replica", overload.queued},
          {"longest_wait_seconds", to_seconds(overload.longest_wait)},
          {"held_requests", overload.held_total},
          {"slo_refusals", overload.slo_refusals},
          {"think_seconds", lacks_cache ? Json(to_seconds(overload.think_time)) : Json()},
          {"usable_cache_share", lacks_cache ? Json(overload.usable_cache_share) : Json()}};
}

}  // namespace

Json replica_json(const pool::ReplicaStatus& replica) {
  std::uint64_t requests = 0;
  std::uint64_t failures = 0;
  for (const auto& [key, count] : replica.attempts) {
    requests += count;
    if (core::is_failure(key.second)) failures += count;
  }
  const double decode_speed = replica.decode_tokens_per_second;
  const auto& quietest = replica.quietest_decode;
  const auto prefill_speed = replica.prefill_tokens_per_second;
  return {
      {"name", replica.backend->name},
      {"url", to_string(replica.backend->url)},
      {"last_ejection", ejection_json(replica.last_ejection)},
      {"engine", engine_json(replica.backend->build())},
      {"state", replica.usable    ? "up"
                : replica.ejected ? "ejected"
                                  : "down"},
      {"membership", membership_names.at(static_cast<std::size_t>(replica.membership))},
      {"role", to_string(replica.role)},
      {"models", names_in(*replica.models)},
      {"in_flight", replica.in_flight},
      {"in_flight_elsewhere", replica.in_flight_elsewhere},
      {"requests", requests},
      {"failures", failures},
      {"prompt_tokens", replica.figures.measured.prompt_tokens},
      {"cached_tokens", replica.figures.measured.cached_tokens},
      {"cache_capacity", capacity_json(replica)},
      {"kv_events", kv_events_json(replica.kv_events)},
      {"speculative", replica.backend->speculative},
      {"decode_tokens_per_second", decode_speed > 0 ? Json(std::round(10 * decode_speed) / 10) : Json()},
      {"quietest_decode",
       quietest ? Json{{"tokens_per_second", quietest->tokens_per_second}, {"requests", quietest->requests}} : Json()},
      {"prefill_tokens_per_second", prefill_speed ? Json(std::llround(*prefill_speed)) : Json()}};
}

std::string status_json(const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  Json pools = Json::array();
  Json warnings = Json::array();
  for (const auto& [code, message] : runtime.warnings()) {
    warnings.push_back({{"code", code}, {"pool", nullptr}, {"replica", nullptr}, {"message", message}});
  }
  for (const auto& router : snapshot->routers) {
    for (const auto& [code, message] : router->warnings()) {
      const std::string text = "router " + router->settings().name + ": " + message;
      warnings.push_back({{"code", code}, {"pool", nullptr}, {"replica", nullptr}, {"message", text}});
    }
  }
  for (const auto& pool : snapshot->directory.pools()) {
    const auto status = pool::status_of(*pool);
    Json replicas = Json::array();
    for (const auto& replica : status.replicas) {
      replicas.push_back(replica_json(replica));
      add_figures(replicas.back(), replica.figures, replica.peak_kv_saved_tokens, status);
      for (const auto& [code, message] : replica.warnings) {
        warnings.push_back(
            {{"code", code}, {"pool", status.name}, {"replica", replica.backend->name}, {"message", message}});
      }
    }
    for (const auto& [code, message] : status.warnings) {
      warnings.push_back({{"code", code}, {"pool", status.name}, {"replica", nullptr}, {"message", message}});
    }
    pools.push_back({{"name", status.name},
                     {"policy", to_string(status.policy)},
                     {"index_bytes", status.index_bytes},
                     {"queued", status.queued},
                     {"wanted_replicas", status.units.wanted_replicas},
                     {"overload", overload_json(status.overload)},
                     {"split", split_json(status)},
                     {"pulled_requests", status.split.pulled_requests},
                     {"model_units", model_units_json(status.units)},
                     {"response_cache", response_cache_json(pool->response_cache.status())},
                     {"age_seconds", to_seconds(status.age)},
                     {"gpu_hour_price", status.costs.gpu_hour_price > 0 ? Json(status.costs.gpu_hour_price) : Json()},
                     {"advice", advice_json(status)},
                     {"top_prefixes", top_prefixes_json(status)},
                     {"warming", warming_json(status)},
                     {"replicas", std::move(replicas)}});
    add_figures(pools.back(), status.figures, status.peak_kv_saved_tokens, status);
  }
  const Json status{{"version", version()},
                    {"ready", is_ready(runtime)},
                    {"base_url", fmt::format("{}://{}/v1", snapshot->settings->tls.cert_file.empty() ? "http" : "https",
                                             to_string(snapshot->settings->listen))},
                    {"pools", pools},
                    {"tenants", tenants_json(runtime)},
                    {"aliases", aliases_json(runtime)},
                    {"shared_state", shared_state_json(runtime.sharing())},
                    {"resumed_streams", runtime.counts().resumed},
                    {"dropped_lines", dropped_lines_json(snapshot->access_log.get(), runtime.recorder())},
                    {"warnings", warnings}};
  return to_text(status);
}

}  // namespace warmroute::admin
