// Savings and misses as JSON. docs/reference/savings.md has each formula.

#include <fmt/core.h>

#include <cmath>
#include <random>

#include "admin/json.hpp"

namespace warmroute::admin {
namespace {

using observe::ratio;

Json times_json(const observe::Histogram& times) {
  return {{"count", times.count()},
          {"sum_seconds", times.sum_seconds},
          {"p50_seconds", or_null(times.quantile(0.5))},
          {"p99_seconds", or_null(times.quantile(0.99))}};
}

void add_savings(Json& json, const std::string& kind, double gpu_seconds, const observe::Measured& measured,
                 const pool::PoolStatus& pool) {
  // It takes both a count of hits and a prefill rate.
  const bool is_known = measured.checked_tokens > 0 && (measured.cached_tokens == 0 || measured.gpu_seconds_saved > 0);
  const double hours_per_day = gpu_seconds / std::max(to_seconds(pool.age), 1.0) * 24;
  const double price = pool.costs.gpu_hour_price;
  json["gpu_seconds_" + kind] = is_known ? Json(gpu_seconds) : Json();
  json["gpu_hours_" + kind + "_per_day"] = is_known ? Json(hours_per_day) : Json();
  json["money_" + kind + "_per_day"] = is_known && price > 0 ? Json(hours_per_day * price) : Json();
}

Json measured_json(const observe::Measured& measured, const pool::PoolStatus& pool) {
  Json json{{"prompt_tokens", measured.prompt_tokens},
            {"checked_tokens", measured.checked_tokens},
            {"cached_tokens", measured.cached_tokens},
            {"warming_tokens", measured.warming_tokens},
            {"hit_rate", or_null(ratio(measured.net_cached_tokens(), measured.checked_tokens))},
            {"missed_tokens", misses_json(measured.missed_tokens)}};
  add_savings(json, "saved", measured.net_gpu_seconds_saved(), measured, pool);
  json["time_to_first_token"] = times_json(measured.time_to_first_token);
  json["time_per_output_token"] = times_json(measured.time_per_output_token);
  json["queue_time"] = times_json(measured.queue_time);
  json["overhead"] = times_json(measured.overhead);
  return json;
}

// A bare hash would let anyone who sees an id test guesses at the text.
std::string id_of(const Block& prefix) {
  static const Hash salt = chain(std::random_device()(), std::random_device()());
  return fmt::format("{:08x}", chain(salt, prefix.hash) >> 32U);
}

}  // namespace

Json misses_json(const observe::Misses& misses) {
  Json json;
  for (std::size_t cause = 0; cause < misses.size(); ++cause)
    json[std::string(observe::miss_causes.at(cause))] = misses.at(cause);
  return json;
}

void add_figures(Json& json, const observe::Figures& figures, double peak_kv_saved_tokens,
                 const pool::PoolStatus& pool) {
  const auto& [measured, estimated] = figures;
  const auto rate = [all = estimated.prompt_tokens](double tokens) { return or_null(ratio(tokens, all)); };
  json["measured"] = measured_json(measured, pool);
  Json& out = json["estimated"] = {
      {"prompt_tokens", std::llround(estimated.prompt_tokens)},
      {"available_tokens", std::llround(estimated.available_tokens)},
      {"chosen_tokens", std::llround(estimated.chosen_tokens)},
      {"random_cached_tokens", std::llround(estimated.random_tokens)},
      {"available_rate", rate(estimated.available_tokens)},
      {"chosen_rate", rate(std::max(0.0, estimated.chosen_tokens - static_cast<double>(measured.warming_tokens)))},
      {"random_hit_rate", rate(estimated.random_tokens)}};
  add_savings(out, "saved_over_random", measured.net_gpu_seconds_saved() - estimated.random_gpu_seconds_saved, measured,
              pool);
  for (std::size_t scale = 0; scale < observe::cache_scales.size(); ++scale) {
    out["hit_rate_by_cache_size"][fmt::format("{}", observe::cache_scales.at(scale))] =
        rate(estimated.pooled_tokens.at(scale));
  }
  const auto token_bytes = pool.costs.kv_bytes_per_token;
  out["peak_kv_saved_tokens"] = std::llround(peak_kv_saved_tokens);
  out["peak_kv_saved_bytes"] = token_bytes > 0 ? Json(std::llround(peak_kv_saved_tokens) * token_bytes) : Json();
}

Json advice_json(const pool::PoolStatus& pool) {
  constexpr double gain_min = 0.03;
  const observe::Estimated& estimated = pool.figures.estimated;
  Json advice = Json::array();
  const auto advise = [&](std::string_view code, std::string_view step, double more_tokens) {
    const double gain = more_tokens / std::max(estimated.prompt_tokens, 1.0);
    if (gain < gain_min) return false;
    const std::string message = fmt::format("{} would raise the hit rate by about {:.0f} points.", step, 100 * gain);
    advice.push_back({{"code", code}, {"hit_rate_gain", gain}, {"message", message}});
    return true;
  };
  const auto [half, same, twice, four_times] = estimated.pooled_tokens;
  // More cache helps another policy by other amounts, which we do not estimate.
  if (pool.policy != PolicyKind::automatic && advise("use_auto", "The policy auto", same - estimated.chosen_tokens))
    return advice;
  if (!advise("more_cache", "Twice the KV cache", twice - same))
    advise("more_cache", "Four times the KV cache", four_times - same);
  return advice;
}

Json top_prefixes_json(const pool::PoolStatus& pool) {
  std::map<Hash, std::string> names;
  for (const auto& replica : pool.replicas) names.emplace(replica.backend->key(), replica.backend->name);
  Json list = Json::array();
  for (const auto& entry : pool.top_prefixes) {
    Json replicas = Json::object();
    for (const auto& [key, requests] : entry.replicas) {
      if (const auto name = names.find(key); name != names.end()) replicas[name->second] = requests;
    }
    list.push_back({{"id", id_of(entry.prefix)},
                    {"estimated_tokens", std::llround(entry.tokens)},
                    {"requests", entry.requests},
                    {"requests_per_second", entry.requests_per_second(Clock::now())},
                    {"hit_rate", or_null(ratio(entry.cached_tokens, entry.reported_tokens))},
                    {"replicas", std::move(replicas)}});
  }
  return list;
}

}  // namespace warmroute::admin
