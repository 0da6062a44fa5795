// Recent requests, and why each went where it did.

#include <algorithm>
#include <cmath>

#include "admin/admin.hpp"
#include "admin/json.hpp"

namespace warmroute::admin {
namespace {

constexpr std::size_t requests_listed = 50;

using Names = std::map<Hash, std::string>;

Names names_in(const pool::Pool& pool) {
  Names names;
  for (const auto& backend : pool.members.backends()) names.emplace(backend->key(), backend->name);
  return names;
}

Json name_of(Hash replica, const Names& names) {
  const auto found = names.find(replica);
  return found == names.end() ? Json() : Json(found->second);
}

Json seconds(std::optional<Duration> time) { return time ? Json(to_seconds(*time)) : Json(); }

Json request_json(const observe::Entry& entry, const pool::Pool& pool, const Names& names) {
  const Usage& usage = entry.usage;
  return {{"id", entry.request_id},
          {"age_seconds", to_seconds(Clock::now() - entry.placed_at)},
          {"route", entry.route},
          {"model", entry.model},
          {"pool", pool.name},
          {"replica", name_of(entry.options.front().replica, names)},
          {"prefill_replica", name_of(entry.prefilled_by, names)},
          {"reason", to_string(entry.reason)},
          {"waited_for", entry.waited_for == core::Wait::none ? Json() : Json(to_string(entry.waited_for))},
          {"attempts", entry.attempts},
          {"outcome", entry.outcome ? Json(to_string(*entry.outcome)) : Json()},
          {"measured",
           {{"prompt_tokens", or_null(usage.prompt_tokens)},
            {"cached_tokens", or_null(usage.cached_tokens)},
            {"output_tokens", or_null(usage.output_tokens)},
            {"missed_tokens", usage.prompt_tokens ? misses_json(entry.missed_tokens) : Json()},
            {"wait_seconds", seconds(entry.wait)},
            {"first_token_seconds", seconds(entry.time_to_first_token)},
            {"duration_seconds", seconds(entry.duration)}}},
          {"estimated",
           {{"prompt_tokens", std::lround(entry.prompt_tokens)},
            {"cached_tokens", std::lround(entry.options.front().matched_tokens)}}}};
}

}  // namespace

std::string requests_json(const runtime::Runtime& runtime) {
  std::multimap<Time, Json, std::greater<>> by_time;
  const auto snapshot = runtime.snapshot();
  for (const auto& pool : snapshot->directory.pools()) {
    const Names names = names_in(*pool);
    const auto latest =
        pool->accounts.with([](const observe::Insight& insight) { return insight.journal().latest(requests_listed); });
    for (const auto& entry : latest) by_time.emplace(entry.placed_at, request_json(entry, *pool, names));
  }
  Json requests = Json::array();
  for (auto& [time, request] : by_time) {
    if (requests.size() < requests_listed) requests.push_back(std::move(request));
  }
  return to_text({{"requests", std::move(requests)}});
}

std::optional<std::string> request_json(const runtime::Runtime& runtime, std::string_view id) {
  const auto snapshot = runtime.snapshot();
  Json json;
  Time newest;
  for (const auto& pool : snapshot->directory.pools()) {
    const auto entry = pool->accounts.with([id](const observe::Insight& insight) {
      const observe::Entry* found = id.empty() ? nullptr : insight.journal().find(id);
      return found == nullptr ? std::nullopt : std::optional(*found);
    });
    if (!entry || entry->placed_at < newest) continue;
    newest = entry->placed_at;
    const Names names = names_in(*pool);
    json = request_json(*entry, *pool, names);
    json["candidate_count"] = entry->candidates;
    for (const observe::Option& option : entry->options) {
      json["candidates"].push_back({{"replica", name_of(option.replica, names)},
                                    {"chosen", &option == entry->options.data()},
                                    {"matched_tokens", std::lround(option.matched_tokens)},
                                    {"in_flight", option.in_flight},
                                    {"queued_tokens", std::lround(option.queued_tokens)},
                                    {"cost", std::isfinite(option.cost) ? Json(std::llround(option.cost)) : Json()}});
    }
  }
  return json.is_null() ? std::nullopt : std::optional(to_text(json));
}

}  // namespace warmroute::admin
