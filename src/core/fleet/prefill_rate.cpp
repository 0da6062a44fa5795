#include "core/fleet/prefill_rate.hpp"

#include <algorithm>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double long_work = 4000;
// The fit is asked again and again, so noise must not pass by chance.
constexpr double standard_errors_min = 5;
constexpr std::uint64_t samples_per_solution = 64;
// Work counts late bytes for more, and a token's size may not be learned yet.
constexpr double computed_share_min = 0.4;

}  // namespace

void PrefillRate::Evidence::add(const Sample& sample, Time now) {
  if (sample.span == Sample::Span::prefill || (sample.span == Sample::Span::to_first_token && sample.work >= long_work))
    direct.measure(sample.work, sample.time, now);
  if (direct.last_per_second()) return;
  fit.add(sample.work, sample.output_tokens, sample.time);
  ++fitted_samples;
  if (fitted_samples > samples_per_solution && fitted_samples % samples_per_solution != 0) return;
  if (const auto seconds = fit.seconds_per_work(standard_errors_min)) fitted_per_second = 1 / *seconds;
}

void PrefillRate::add(const Sample& sample, Time now) {
  if (sample.work_is_guessed && computed_tokens_) {
    guessed_work_ += sample.work;
    if (!on_trial_) on_trial_ = trusted_;
  } else {
    unclaimed_bytes_ = std::max(0.0, unclaimed_bytes_ - sample.work);
    trusted_.add(sample, now);
  }
  if (on_trial_) on_trial_->add(sample, now);
}

void PrefillRate::read_report(const EngineReport& report, double bytes_per_token) {
  if (!report.prompt_tokens_total || !report.cached_tokens_total) return;
  const double computed =
      static_cast<double>(*report.prompt_tokens_total) - static_cast<double>(*report.cached_tokens_total);
  unclaimed_bytes_ += std::max(0.0, computed - computed_tokens_.value_or(computed)) * bytes_per_token;
  computed_tokens_ = computed;

  const auto tried = std::exchange(on_trial_, std::nullopt);
  const double guessed = std::exchange(guessed_work_, 0);
  if (!tried || unclaimed_bytes_ < computed_share_min * guessed) return;
  trusted_ = *tried;
  unclaimed_bytes_ = std::max(0.0, unclaimed_bytes_ - guessed);
}

}  // namespace warmroute::core
