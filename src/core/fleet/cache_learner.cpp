#include "core/fleet/cache_learner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double ratio_memory = 0.98;
// Outside these, the count is of something that we did not see, such as a stored history or a video.
constexpr double bytes_per_token_min = 0.5;
constexpr double bytes_per_token_max = 16;

constexpr double template_tokens = 48;
constexpr std::uint32_t unreported_page_tokens_max = 1024;
constexpr double uneven_token_share = 0.15;
constexpr double crowding_memory = 0.95;
constexpr double hit_rate_noise = 0.04;
constexpr double capacity_step_max = 0.25;
constexpr double capacity_tokens_min = 256;

// In shares of the capacity: a miss deeper than the first is an ordinary eviction, and losing a whole prompt above
// the second looks like a restart.
constexpr double ordinary_depth = 0.5;
constexpr double restart_depth = 0.75;

const Footprint::Span* span_at(const Footprint& footprint, double offset_bytes) {
  const auto found = std::ranges::find_if(footprint.spans, [&](auto& span) { return offset_bytes < span.end_bytes; });
  return found == footprint.spans.end() ? nullptr : &*found;
}

double depth_at(const Footprint::Span& span, double offset_bytes) {
  const double within = std::clamp<double>(offset_bytes, span.start_bytes, span.end_bytes) - span.start_bytes;
  return static_cast<double>(span.depth_bytes) + within;
}

}  // namespace

void CacheLearner::start(ShadowCache& cache) {
  *this = {};
  cache.forget();
  apply(cache);
}

void CacheLearner::mark_stale(ShadowCache& cache) {
  ++era_;
  cache.mark_stale();
}

void CacheLearner::forget(ShadowCache& cache) {
  ++era_;
  odd_miss_depth_.reset();
  misses_ = {};
  lost_ = lost_ || cache.remembers_any();
  cache.forget();
}

std::uint32_t CacheLearner::output_bytes(const Usage& usage) const {
  constexpr double bytes_max = 1 << 22;  // whatever an engine reports
  const double tokens = usage.output_tokens.value_or(usage.output_events);
  return static_cast<std::uint32_t>(std::min(tokens * bytes_per_token(), bytes_max));
}

bool CacheLearner::fills_a_page(std::uint32_t prompt_bytes, const Usage& usage) const {
  const double prompt_tokens = usage.prompt_tokens ? *usage.prompt_tokens : prompt_bytes / bytes_per_token();
  return page_tokens() == 1 || prompt_tokens + usage.output_tokens.value_or(usage.output_events) >= page_tokens();
}

double CacheLearner::page_tokens_max() const {
  const std::uint32_t seen = counts_divisor_ == 0 ? unreported_page_tokens_max : counts_divisor_;
  return last_report_.page_tokens.value_or(std::min(seen, unreported_page_tokens_max));
}

// 0 unless the engine has given a size that means something.
double CacheLearner::reported_bytes() const {
  if (source_ == CapacitySource::assumed || last_report_.slots) return 0;
  return static_cast<double>(last_report_.cache_tokens.value_or(0)) * bytes_per_token();
}

Ledger::Expectation CacheLearner::expect(const Prediction& prediction) const {
  Ledger::Expectation expected{.sent = static_cast<double>(prediction.prompt_bytes),
                               .held = static_cast<double>(prediction.held_bytes)};
  if (prediction.may_skip_cache || prediction.held_bytes == 0) return expected;
  const double page_bytes = page_tokens() * bytes_per_token();
  const double sure_pages = std::floor(expected.held * (1 - uneven_token_share) / page_bytes);
  expected.due = std::max(expected.held - page_bytes, sure_pages * page_bytes);
  const double shallow_bytes = ordinary_depth * reported_bytes();
  for (const auto& span : prediction.footprint.spans) {
    if (span.state == Footprint::State::pinned || depth_at(span, span.end_bytes) < shallow_bytes) continue;
    expected.deep += std::max(0.0, std::min<double>(span.end_bytes, expected.due) - span.start_bytes);
  }
  return expected;
}

SavedIndex::Cache CacheLearner::save() const {
  return {.learned_capacity_tokens = source_ == CapacitySource::learned ? capacity_tokens_ : 0,
          .bytes_per_token = bytes_per_token(),
          .engine_started_at = last_report_.started_at,
          .reported_tokens = last_report_.cache_tokens};
}

// The engine's next report is compared with the saved one, so a restart in between is noticed.
void CacheLearner::restore(const SavedIndex::Cache& saved, ShadowCache& cache) {
  seen_bytes_ = seen_tokens_ * std::clamp(saved.bytes_per_token, bytes_per_token_min, bytes_per_token_max);
  last_report_.started_at = saved.engine_started_at;
  if (saved.learned_capacity_tokens > 0) {
    last_report_.cache_tokens = saved.reported_tokens;  // or the same report again would undo what was learned
    learn_capacity(saved.learned_capacity_tokens * bytes_per_token());
  }
  apply(cache);
}

void CacheLearner::note_sent(Prediction& prediction, const ShadowCache& cache) {
  prediction.expected = expect(prediction);
  ledger_.note_sent(prediction.expected);
  prediction.number = ++sent_;
  for (const auto& span : prediction.footprint.spans) {
    const double depth = static_cast<double>(span.depth_bytes) / static_cast<double>(cache.capacity_bytes());
    prediction.crowded_bytes += (span.end_bytes - span.start_bytes) * std::min(depth, 1.0);
  }
  sent_bytes_ = (sent_bytes_ * crowding_memory) + prediction.prompt_bytes;
  crowded_bytes_ = (crowded_bytes_ * crowding_memory) + prediction.crowded_bytes;
  crowding_ = crowded_bytes_ / std::max(sent_bytes_, 1.0);
}

void CacheLearner::take_back(const Prediction& prediction) {
  ledger_.take_back(prediction.expected);
  if (prediction.number > sent_) return;
  const double left = std::pow(crowding_memory, sent_ - prediction.number);
  sent_bytes_ = std::max(0.0, sent_bytes_ - (left * prediction.prompt_bytes));
  crowded_bytes_ = std::clamp(crowded_bytes_ - (left * prediction.crowded_bytes), 0.0, sent_bytes_);
  if (prediction.number == sent_) {  // the earlier ones need not have faded
    --sent_;
    sent_bytes_ /= crowding_memory;
    crowded_bytes_ /= crowding_memory;
  }
  crowding_ = crowded_bytes_ / std::max(sent_bytes_, 1.0);
}

void CacheLearner::read_report(const EngineReport& report, bool shared, ShadowCache& cache, Time now) {
  if (report.started_at && last_report_.started_at && report.started_at != last_report_.started_at) forget(cache);
  // llama.cpp's slots say little of its capacity: it also keeps prompts in host memory, and does not report how many.
  if (!report.slots && report.cache_tokens > 0U && report.cache_tokens != last_report_.cache_tokens) {
    capacity_tokens_ = static_cast<double>(*report.cache_tokens);
    source_ = CapacitySource::reported;
    apply(cache);
  }
  // A scrape that failed, in whole or in part, takes back nothing that the engine said of itself before.
  const EngineReport earlier = std::exchange(last_report_, report);
  if (!report.started_at) last_report_.started_at = earlier.started_at;
  if (!report.cache_tokens) last_report_.cache_tokens = earlier.cache_tokens;
  if (!report.page_tokens) last_report_.page_tokens = earlier.page_tokens;
  if (!report.cache_tokens && !report.slots) last_report_.slots = earlier.slots;
  cache.set_slots(last_report_.slots.value_or(0));

  const auto balance = ledger_.read(report);
  if (balance) others_sent_ = balance->others_sent;
  sees_all_traffic_ = report.prompt_tokens_total && !shared && !others_sent_;
  if (!balance) return;
  if (shared || others_sent_) {
    // What others had it compute has pushed our prompts down.
    const double foreign_bytes = (balance->prompt_tokens * bytes_per_token()) - balance->expected.sent;
    const double computed_bytes = foreign_bytes * (1 - balance->hit_rate);
    if (computed_bytes >= 1) cache.store(static_cast<std::uint64_t>(std::min(computed_bytes, capacity_bytes())), now);
  } else if (!balance->replies_had_counts) {
    learn_from_counters(*balance, cache);
  }
  apply(cache);
}

// Counters do not say which block was missed, only that too many were, so the capacity moves by steps.
void CacheLearner::learn_from_counters(const Ledger::Balance& balance, const ShadowCache& cache) {
  const Ledger::Expectation& expected = balance.expected;
  if (!learn_ratio(expected.sent, balance.prompt_tokens)) return;
  const double due = expected.due / expected.sent;
  const double deep = expected.deep / expected.sent;
  if (due > hit_rate_noise) {
    const double yield = std::min(balance.hit_rate / due, 1.0);
    if (deep < hit_rate_noise) yield_ = std::midpoint(yield_.value_or(yield), yield);
    if (yield_) yield_ = std::max(*yield_, yield);
  }
  const double shortfall = (yield_.value_or(1) * due) - balance.hit_rate;
  const double surplus = balance.hit_rate - (expected.held / expected.sent);
  // If more is missing than lay deep, something else is at work.
  if (shortfall > hit_rate_noise && deep >= hit_rate_noise && shortfall < deep + hit_rate_noise) {
    const double smaller = static_cast<double>(cache.used_bytes()) * (1 - std::min(shortfall, capacity_step_max));
    learn_capacity(std::max(smaller, reported_bytes() * ordinary_depth));
  } else if (surplus > hit_rate_noise && source_ == CapacitySource::learned &&
             cache.used_bytes() == cache.capacity_bytes()) {
    learn_capacity(capacity_bytes() * (1 + std::min(surplus, capacity_step_max)));
  }
}

bool CacheLearner::learn_ratio(double bytes, double tokens) {
  if (bytes < bytes_per_token_min * tokens || bytes > bytes_per_token_max * tokens) return false;
  seen_bytes_ = (seen_bytes_ * ratio_memory) + bytes;
  seen_tokens_ = (seen_tokens_ * ratio_memory) + tokens;
  return true;
}

void CacheLearner::read_reply(const Prediction& prediction, const Usage& usage, ShadowCache& cache) {
  if (usage.prompt_tokens.value_or(0) == 0 || !learn_ratio(prediction.prompt_bytes, *usage.prompt_tokens)) return;
  const double token_bytes = static_cast<double>(prediction.prompt_bytes) / *usage.prompt_tokens;

  if (usage.cached_tokens) ledger_.note_counted_reply();
  counts_divisor_ = std::gcd(counts_divisor_, usage.cached_tokens.value_or(0));
  if (usage.cached_tokens && prediction.era == era_) {
    const double blur_tokens = template_tokens + page_tokens_max();
    const double found_bytes = std::min(*usage.cached_tokens, *usage.prompt_tokens) * token_bytes;
    const Finding finding{.found_bytes = found_bytes,
                          .slack_bytes = (blur_tokens * token_bytes) + (uneven_token_share * found_bytes)};
    if (finding.found_bytes + finding.slack_bytes >= prediction.held_bytes) {
      learn_from_hit(prediction.footprint, finding, cache);
    } else if (!prediction.may_skip_cache) {
      learn_from_miss(prediction.footprint, finding, cache);
    }
  }
  apply(cache);
}

void CacheLearner::learn_from_miss(const Footprint& footprint, Finding finding, ShadowCache& cache) {
  const auto* missing = span_at(footprint, finding.found_bytes + finding.slack_bytes);
  // A running request's prompt is not evicted. Some engines just do not share it.
  if (missing == nullptr || missing->state != Footprint::State::stored) return;
  const double depth = depth_at(*missing, finding.found_bytes);
  const double capacity = capacity_bytes();

  const double missed_depth = depth_at(*missing, (missing->start_bytes + missing->end_bytes) / 2.0);
  const auto verdict =
      misses_.note_miss(footprint.parting, std::max(depth, missed_depth), sees_all_traffic_ ? reported_bytes() : 0);
  if (!verdict.telling) return;
  if (finding.found_bytes <= finding.slack_bytes && depth < restart_depth * capacity) mark_stale(cache);
  if (verdict.out_of_order) return;
  if (depth >= ordinary_depth * capacity) {
    learn_capacity((capacity + std::min(depth, capacity)) / 2);
    return;
  }
  // No eviction cuts into a recent prompt. A template that rewrites earlier turns does.
  if (finding.found_bytes - finding.slack_bytes > missing->start_bytes) return;

  // One shallow miss is an oddity. Two, with no deeper hit between them, show that the cache is far smaller.
  if (const auto earlier = std::exchange(odd_miss_depth_, missed_depth)) {
    const double floor = source_ == CapacitySource::assumed ? 0 : ordinary_depth * capacity;
    learn_capacity(std::max({*earlier, missed_depth, floor}));
    odd_miss_depth_.reset();
  }
}

void CacheLearner::learn_from_hit(const Footprint& footprint, Finding finding, ShadowCache& cache) {
  const double surely_found = finding.found_bytes - finding.slack_bytes;
  if (footprint.spans.empty() || surely_found <= 0) return;
  const auto* last_found = span_at(footprint, surely_found);
  if (last_found == nullptr) last_found = &footprint.spans.back();
  if (last_found->state == Footprint::State::pinned) return misses_.note_hit(footprint.parting, 0);
  if (last_found->state == Footprint::State::stale) cache.mark_fresh();

  const double depth = depth_at(*last_found, finding.found_bytes);
  misses_.note_hit(footprint.parting, depth);
  if (odd_miss_depth_ && depth > *odd_miss_depth_) odd_miss_depth_.reset();
  if (depth > capacity_bytes()) learn_capacity((capacity_bytes() + depth) / 2);
}

void CacheLearner::learn_capacity(double bytes) {
  capacity_tokens_ = std::max(bytes / bytes_per_token(), capacity_tokens_min);
  source_ = CapacitySource::learned;
}

void CacheLearner::apply(ShadowCache& cache) const {
  constexpr double bytes_max = 1e15;  // whatever an engine reports, the sums stay in range
  cache.resize(static_cast<std::uint64_t>(std::min(capacity_bytes(), bytes_max)),
               /*exact=*/last_report_.cache_tokens && !last_report_.slots);
}

}  // namespace warmroute::core
