#include "admin/history.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "admin/json.hpp"

namespace warmroute::admin {
namespace {

auto counts_of(const observe::Figures& figures) {
  const auto& [measured, estimated] = figures;
  return std::array{static_cast<double>(measured.duration.count()),
                    static_cast<double>(measured.prompt_tokens),
                    static_cast<double>(measured.checked_tokens),
                    static_cast<double>(measured.net_cached_tokens()),
                    static_cast<double>(measured.time_to_first_token.count()),
                    measured.time_to_first_token.sum_seconds,
                    estimated.prompt_tokens,
                    estimated.available_tokens,
                    estimated.random_tokens};
}

void add_counts(Json& json, const auto& counts) {
  const auto [requests, prompt, checked, cached, first_tokens, first_token_seconds, trusted, available, random] =
      counts;
  json["measured"] = {
      {"requests", std::llround(requests)},
      {"prompt_tokens", std::llround(prompt)},
      {"checked_tokens", std::llround(checked)},
      {"cached_tokens", std::llround(cached)},
      {"time_to_first_token", {{"count", std::llround(first_tokens)}, {"sum_seconds", first_token_seconds}}}};
  json["estimated"] = {{"prompt_tokens", std::llround(trusted)},
                       {"available_tokens", std::llround(available)},
                       {"random_cached_tokens", std::llround(random)}};
}

void add_to(auto& sums, const auto& more) { std::ranges::transform(sums, more, sums.begin(), std::plus()); }

}  // namespace

void History::add(const std::vector<pool::PoolStatus>& pools, Time now) {
  const Time start = std::exchange(read_at_, now).value_or(now - interval);
  for (Range& range : ranges_) {
    if (range.steps.empty() || range.steps.back().readings == range.readings_per_step)
      range.steps.push_back({.start = start});
    if (range.steps.size() > range.steps_max) range.steps.pop_front();
    range.steps.back().end = now;
    ++range.steps.back().readings;
  }
  auto before = std::exchange(last_, {});
  for (const auto& pool : pools) {
    Counts counts = counts_of(pool.figures);
    last_[pool.name] = {.age = pool.age, .counts = counts};
    // A pool that was dropped and made again counts from zero.
    if (const Reading& old = before[pool.name]; old.age <= pool.age) {
      std::ranges::transform(counts, old.counts, counts.begin(),
                             [](double sum, double was) { return std::max(0.0, sum - was); });
    }
    for (Range& range : ranges_) {
      Work& work = range.steps.back().pools[pool.name];
      work.policy = pool.policy;
      add_to(work.counts, counts);
    }
  }
}

std::optional<std::string> History::json(std::string_view range_name, const std::string& pool, Time now) const {
  const auto range = std::ranges::find(ranges_, range_name, &Range::name);
  if (range == ranges_.end()) return std::nullopt;
  Json steps = Json::array();
  for (const Step& step : range->steps) {
    Counts counts{};
    std::set<std::string> policies;
    for (const auto& [name, work] : step.pools) {
      if (!pool.empty() && name != pool) continue;
      add_to(counts, work.counts);
      policies.emplace(to_string(work.policy));
    }
    if (policies.empty()) continue;
    steps.push_back({{"age_seconds", to_seconds(now - step.end)},
                     {"duration_seconds", to_seconds(step.end - step.start)},
                     {"policies", policies}});
    add_counts(steps.back(), counts);
  }
  return Json{{"steps", std::move(steps)}}.dump() + "\n";
}

}  // namespace warmroute::admin
