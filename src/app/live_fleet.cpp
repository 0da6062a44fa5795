#include "app/live_fleet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/terminal.hpp"

namespace warmroute::app {
namespace {

Result<Json> serving_replicas(const Json& pool) {
  Json serving = Json::array();
  for (const Json& replica : pool.value("replicas", Json::array())) {
    if (text_at(replica, "/state") == "up" && text_at(replica, "/membership") == "active") serving.push_back(replica);
  }
  if (serving.empty()) return Error{"no replica of the pool is serving; `warmroute status` says why"};
  return serving;
}

Result<Json> live_replicas(const AdminFlags& admin, const std::string& wanted) {
  const auto port = admin_port(admin);
  if (!port) return port.error();
  const auto status = AdminClient(*port).call("GET", "/api/status", "pools");
  if (!status) return status.error();
  const Json& pools = status->at("pools");
  std::vector<std::string> names;
  for (const Json& pool : pools) {
    if (names.emplace_back(text_at(pool, "/name")) == wanted || (wanted.empty() && pools.size() == 1))
      return serving_replicas(pool);
  }
  return Error{fmt::format("give --pool, with one of: {}", fmt::join(names, ", "))};
}

std::optional<double> median_at(const Json& replicas, const std::string& pointer) {
  std::vector<double> values;
  for (const Json& replica : replicas) {
    if (const double value = number_at(replica, pointer).value_or(0); value > 0) values.push_back(value);
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace

Result<> model_on_gateway(sim::FleetShape& fleet, const AdminFlags& admin, const std::string& pool,
                          const std::set<std::string>& given) {
  const auto replicas = live_replicas(admin, pool);
  if (!replicas) return replicas.error();
  const auto cache = median_at(*replicas, "/cache_capacity/tokens");
  const auto prefill = median_at(*replicas, "/prefill_tokens_per_second");
  const auto decode = median_at(*replicas, "/quietest_decode/tokens_per_second");
  const double decoding_requests = median_at(*replicas, "/quietest_decode/requests").value_or(1);
  for (const auto& [measured, flag, what] : {std::tuple(cache, "--cache-tokens", "the size of its caches"),
                                             std::tuple(prefill, "--token-seconds", "its prefill rate"),
                                             std::tuple(decode, "--step-seconds", "its decode rate")}) {
    if (!measured && !given.contains(flag))
      return Error{fmt::format(
          "the gateway has not measured {} yet; let it stream long replies to some long, new prompts, or give {}", what,
          flag)};
  }

  sim::EngineSettings& engine = fleet.engine;
  const sim::EngineSettings usual;
  if (!given.contains("--replicas"))
    fleet.replicas = std::clamp<std::uint32_t>(static_cast<std::uint32_t>(replicas->size()), 1, 1000);
  if (cache && !given.contains("--cache-tokens")) engine.cache_tokens = static_cast<std::uint64_t>(*cache);
  if (prefill && !given.contains("--token-seconds")) engine.token_seconds = 1 / *prefill;
  if (decode && !given.contains("--step-seconds")) {
    engine.step_seconds = std::max(0.0, (1 / *decode) - (decoding_requests * engine.token_seconds));
    if (decoding_requests > 2) {
      fmt::print(stderr,
                 "decoding was only measured among about {:.0f} requests, so the model will be too slow; give a lone "
                 "request's time for a token as --step-seconds\n",
                 decoding_requests);
    }
  }
  const double slowness = engine.token_seconds / usual.token_seconds;
  if (!given.contains("--attention-seconds")) engine.attention_seconds = usual.attention_seconds * slowness;
  if (!given.contains("--kv-read-seconds")) engine.kv_read_seconds = usual.kv_read_seconds * slowness;
  fmt::print(stderr, "like the gateway's {} replicas: --cache-tokens {} --token-seconds {:.3g} --step-seconds {:.3g}\n",
             replicas->size(), engine.cache_tokens, engine.token_seconds, engine.step_seconds);
  return {};
}

}  // namespace warmroute::app
