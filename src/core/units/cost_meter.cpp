#include "core/units/cost_meter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warmroute::core {
namespace {

constexpr std::uint64_t samples_per_fit = 32;
constexpr double kept_per_fit = 0.98;
constexpr double batch_memory_samples = 500;
// Long requests have larger errors, and would otherwise decide the fit alone.
constexpr double steady_seconds = 0.1;

// One sample that is far off would decide the fit for a long time, and no engine writes this fast.
constexpr double output_tokens_per_second_max = 20'000;
constexpr double relative_error_max = 0.1;
constexpr double cached_weight_error_max = 0.03;
constexpr double cached_weight_min = 0.01;
constexpr double output_weight_max = 100;

bool is_clear(Fitted estimate) { return estimate.error < relative_error_max * estimate.value; }

}  // namespace

CostMeter::Mark CostMeter::sent(ReplicaId replica, Time now) {
  if (replica >= counts_.size()) counts_.resize(replica + 1);
  return {.replica = replica, .sent_at = now, .prefilled = counts_[replica].prefilled};
}

void CostMeter::prefilled(Mark& mark, const Tokens& prompt, Time now) {
  if (mark.decoding_since) return;
  Counts& counts = counts_at(mark.replica, now);
  counts.prefilled.uncached += prompt.uncached;
  counts.prefilled.cached += prompt.cached;
  ++counts.decoders;
  mark.decoding_since = now;
  mark.decoder_seconds = counts.decoder_seconds;
}

void CostMeter::served(const Mark& mark, double output_tokens, double full_batch, Time now) {
  if (!mark.decoding_since) return;
  const Counts& counts = counts_at(mark.replica, now);
  const double decode_seconds = to_seconds(now - *mark.decoding_since);
  const double others = decode_seconds > 0 ? ((counts.decoder_seconds - mark.decoder_seconds) / decode_seconds) - 1 : 0;
  const double seconds = to_seconds(now - mark.sent_at);
  if (output_tokens > (seconds + steady_seconds) * output_tokens_per_second_max) return;
  fit_.add({1, output_tokens, others * output_tokens, counts.prefilled.uncached - mark.prefilled.uncached,
            counts.prefilled.cached - mark.prefilled.cached},
           seconds, 1 / (seconds + steady_seconds));
  batch_share_ += ((1 / full_batch) - batch_share_) / std::min(static_cast<double>(++samples_), batch_memory_samples);
  if (samples_ % samples_per_fit == 0) refit();
}

void CostMeter::ended(const Mark& mark, Time now) {
  if (mark.decoding_since) --counts_at(mark.replica, now).decoders;
}

CostMeter::Counts& CostMeter::counts_at(ReplicaId replica, Time now) {
  Counts& counts = counts_[replica];
  counts.decoder_seconds += counts.decoders * to_seconds(now - std::exchange(counts.updated_at, now));
  return counts;
}

// A figure that the samples no longer pin down keeps its last clear value.
void CostMeter::refit() {
  const auto solution = fit_.solve();
  fit_.fade(kept_per_fit);
  const auto uncached = solution.combine({0, 0, 0, 1, 0});
  if (!is_clear(uncached)) return;
  tokens_per_second_ = 1 / uncached.value;
  const auto cached = solution.combine({0, 0, 0, 0, 1});
  if (cached.error < cached_weight_error_max * uncached.value) {
    weights_.cached = std::clamp(cached.value / uncached.value, cached_weight_min, 1.0);
  }
  // In a full batch, so that a quiet hour does not make output dear.
  const auto output = solution.combine({0, batch_share_, 1 - batch_share_, 0, 0});
  if (is_clear(output)) weights_.output = std::clamp(output.value / uncached.value, 1.0, output_weight_max);
}

}  // namespace warmroute::core
