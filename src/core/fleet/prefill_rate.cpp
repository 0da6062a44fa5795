#include "core/fleet/prefill_rate.hpp"

#include <utility>

namespace warmroute::core {
namespace {

constexpr double long_work = 4000;
// The fit is asked again and again, so noise must not pass by chance.
constexpr double standard_errors_min = 5;
constexpr std::uint64_t samples_per_solution = 64;
// Work counts late bytes for more, and a token's size may not be learned yet.
constexpr double computed_share_min = 0.4;
constexpr double unexpected_hits_share_max = 0.25;
constexpr double expected_hits_error = 0.1;

bool is_direct(const PrefillRate::Sample& sample) {
  using enum PrefillRate::Sample::Span;
  return sample.span == prefill || (sample.span == to_first_token && sample.work >= long_work);
}

}  // namespace

void PrefillRate::Evidence::add(const Sample& sample, Time now) {
  if (is_direct(sample)) direct.measure(sample.work, sample.time, now);
  if (direct.last_per_second()) return;
  fit.add(sample.work + sample.other_work, sample.output_tokens, sample.time);
  ++fitted_samples;
  if (fitted_samples > samples_per_solution && fitted_samples % samples_per_solution != 0) return;
  if (const auto seconds = fit.seconds_per_work(standard_errors_min)) fitted_per_second = 1 / *seconds;
}

// Other prompts may account for what was computed, but nothing hides hits that we did not expect.
bool PrefillRate::Trial::is_borne_out(const Reading& after, double bytes_per_token) const {
  const double computed = (after.computed_tokens - before.computed_tokens) * bytes_per_token;
  const double hits = (after.cached_tokens - before.cached_tokens) * bytes_per_token;
  const double expected_hits = (after.expected_cached_bytes - before.expected_cached_bytes) * (1 + expected_hits_error);
  return computed >= computed_share_min * work &&
         hits - expected_hits <= unexpected_hits_share_max * (direct_work > 0 ? direct_work : work);
}

void PrefillRate::add(const Sample& sample, Time now) {
  if (sample.work_is_guessed) {
    if (!sample.before) return;
    if (!trial_) trial_ = {.evidence = trusted_, .before = *sample.before};
    if (sample.before->computed_tokens + sample.before->cached_tokens <
        trial_->before.computed_tokens + trial_->before.cached_tokens) {
      trial_->before = *sample.before;
    }
    trial_->work += sample.work;
    if (is_direct(sample)) trial_->direct_work += sample.work;
  } else {
    trusted_.add(sample, now);
  }
  if (trial_) trial_->evidence.add(sample, now);
}

void PrefillRate::read_report(const EngineReport& report, double bytes_per_token) {
  if (!report.prompt_tokens_total || !report.cached_tokens_total) return;
  const auto cached_tokens = static_cast<double>(*report.cached_tokens_total);
  const Reading reading{.computed_tokens = static_cast<double>(*report.prompt_tokens_total) - cached_tokens,
                        .cached_tokens = cached_tokens,
                        .expected_cached_bytes = expected_cached_bytes_};
  last_reading_ = reading;
  const auto trial = std::exchange(trial_, std::nullopt);
  if (trial && trial->is_borne_out(reading, bytes_per_token)) trusted_ = trial->evidence;
}

}  // namespace warmroute::core
