// Recent requests, and why each went where it did.

#include <algorithm>
#include <cmath>

#include "admin/admin.hpp"
#include "admin/json.hpp"
#include "observe/event_log.hpp"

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
  return {
      {"id", entry.request_id},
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
      {"status", nullptr},
      {"error", nullptr},
      {"earlier_attempts", Json::array()},
      {"measured",
       {{"prompt_tokens", or_null(usage.prompt_tokens)},
        {"cached_tokens", or_null(usage.cached_tokens)},
        {"output_tokens", or_null(usage.output_tokens)},
        {"missed_tokens",
         usage.cached_tokens || entry.missed_tokens != observe::Misses{} ? misses_json(entry.missed_tokens) : Json()},
        {"wait_seconds", seconds(entry.wait)},
        {"first_token_seconds", seconds(entry.time_to_first_token)},
        {"duration_seconds", seconds(entry.duration)}}},
      {"estimated",
       {{"prompt_tokens", std::lround(entry.prompt_tokens)},
        {"cached_tokens", std::lround(entry.options.front().matched_tokens)}}}};
}

// For a request of which no pool has a decision.
Json bare_json(const runtime::Trouble& trouble) {
  const runtime::EndedAttempt* last = trouble.attempts.empty() ? nullptr : &trouble.attempts.back();
  Json json{{"id", trouble.request_id},
            {"age_seconds", to_seconds(Clock::now() - trouble.started_at)},
            {"route", trouble.route},
            {"model", trouble.model},
            {"pool", trouble.pool.empty() ? Json() : Json(trouble.pool)},
            {"replica", last == nullptr ? Json() : Json(last->replica)},
            {"prefill_replica", nullptr},
            {"reason", nullptr},
            {"waited_for", nullptr},
            {"attempts", trouble.attempts.size()},
            {"outcome", last == nullptr ? "refused" : to_string(last->outcome)},
            {"estimated", {{"prompt_tokens", nullptr}, {"cached_tokens", nullptr}}}};
  for (const char* key :
       {"prompt_tokens", "cached_tokens", "output_tokens", "missed_tokens", "wait_seconds", "first_token_seconds"})
    json["measured"][key] = nullptr;
  json["measured"]["duration_seconds"] = to_seconds(trouble.ended_at - trouble.started_at);
  return json;
}

Json with_trouble(Json json, const runtime::Trouble& trouble) {
  json["status"] = trouble.status == 0 ? Json() : Json(trouble.status);
  json["error"] =
      trouble.error_code.empty() ? Json() : Json{{"code", trouble.error_code}, {"message", trouble.error_message}};
  json["attempts"] = std::max<std::size_t>(json["attempts"].get<std::size_t>(), trouble.attempts.size());
  Json& earlier = json["earlier_attempts"] = Json::array();
  for (std::size_t index = 0; index + 1 < trouble.attempts.size(); ++index) {
    const runtime::EndedAttempt& attempt = trouble.attempts[index];
    earlier.push_back({{"replica", attempt.replica},
                       {"outcome", to_string(attempt.outcome)},
                       {"status", attempt.status == 0 ? Json() : Json(attempt.status)},
                       {"duration_seconds", to_seconds(attempt.duration)}});
  }
  return json;
}

// Clients may use an id twice.
bool is_same_request(const runtime::Trouble& trouble, std::string_view id, Time placed_at) {
  return trouble.request_id == id && trouble.started_at <= placed_at && placed_at <= trouble.ended_at;
}

}  // namespace

std::string requests_json(const runtime::Runtime& runtime, std::string_view only_pool, bool only_failed) {
  const auto troubles = runtime.troubles().latest(requests_listed, [&](const runtime::Trouble& each) {
    return (only_pool.empty() || each.pool == only_pool) && (!only_failed || each.is_failure());
  });
  std::vector<std::optional<Json>> decisions(troubles.size());
  std::multimap<Time, Json, std::greater<>> by_time;
  const auto snapshot = runtime.snapshot();
  for (const auto& pool : snapshot->directory.pools()) {
    if (!only_pool.empty() && pool->name != only_pool) continue;
    const Names names = names_in(*pool);
    const auto latest =
        pool->accounts.with([](const observe::Insight& insight) { return insight.journal().latest(requests_listed); });
    for (const auto& entry : latest) {
      const auto trouble = std::ranges::find_if(
          troubles, [&](const auto& each) { return is_same_request(each, entry.request_id, entry.placed_at); });
      if (trouble != troubles.end()) {
        decisions[static_cast<std::size_t>(trouble - troubles.begin())] = request_json(entry, *pool, names);
      } else if (!only_failed) {
        by_time.emplace(entry.placed_at, request_json(entry, *pool, names));
      }
    }
  }
  for (std::size_t index = 0; index < troubles.size(); ++index)
    by_time.emplace(troubles[index].started_at,
                    with_trouble(decisions[index].value_or(bare_json(troubles[index])), troubles[index]));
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
  id = id.substr(0, observe::EventLog::request_id_bytes_max);
  const auto troubles =
      runtime.troubles().latest(1, [id](const runtime::Trouble& each) { return each.request_id == id; });
  if (!troubles.empty() && troubles.front().ended_at >= newest) {
    if (!is_same_request(troubles.front(), id, newest)) {
      json = bare_json(troubles.front());
      json["candidate_count"] = nullptr;
      json["candidates"] = Json::array();
    }
    json = with_trouble(std::move(json), troubles.front());
  }
  return json.is_null() ? std::nullopt : std::optional(to_text(json));
}

}  // namespace warmroute::admin
