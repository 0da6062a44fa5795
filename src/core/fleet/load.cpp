#include "core/fleet/load.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double assumed_work_per_second = 40'000;
constexpr double ready_seconds_max = 3600;
// Until its first token comes, a prefill is not over, whatever the clock says.
constexpr double drained_share_max = 0.5;
constexpr double lone_work_met_max = 0.15;  // of its own
constexpr double gauge_lag_share = 0.1;
constexpr double swamping_requests_min = 4;
constexpr double swamping_share = 0.25;  // of those that run
constexpr Duration report_lifetime = 6s;
constexpr Duration sharing_lifetime = 1min;

}  // namespace

Load::Charge Load::add(std::uint32_t prompt_bytes, std::uint32_t cached_bytes, bool stream, Time now, bool elsewhere) {
  const auto work = static_cast<std::uint64_t>(prefill_work(cached_bytes, prompt_bytes));
  const double work_done_before = work_done(now);
  sent_work_ += static_cast<double>(work);
  ++in_flight_;
  if (elsewhere) ++elsewhere_;
  if (stream && streams_prefilling_++ == 0) head_since_ = now;
  running_bytes_ += prompt_bytes;
  if (stream) {
    stream_work_ += work;
  } else {
    plain_backlog_ = plain_backlog(now) + static_cast<double>(work);
    plain_backlog_at_ = now;
    plain_work_ += work;
  }
  return {.prompt_bytes = prompt_bytes,
          .in_flight = in_flight_,
          .work = work,
          .stream = stream,
          .elsewhere = elsewhere,
          .sent_at = now,
          .ready_at = now + from_seconds(std::min(queued_work(now) / work_per_second(), ready_seconds_max)),
          .work_done_before = work_done_before,
          .counters_before = prefill_rate_.sent(cached_bytes)};
}

Load::Charge Load::add_decoding(std::uint32_t prompt_bytes, bool stream, Time now, Time ready_at) {
  running_bytes_ += prompt_bytes;
  return {.prompt_bytes = prompt_bytes,
          .in_flight = ++in_flight_,
          .stream = stream,
          .only_decodes = true,
          .sent_at = now,
          .ready_at = ready_at};
}

void Load::first_token(Charge& charge, Time now) {
  if (charge.prefilled) return;
  charge.first_token_at = now;
  if (charge.only_decodes) return end_prefill(charge, now);
  charge.work_met = sent_work_ - charge.work_done_before - static_cast<double>(charge.work);
  charge.prefill_time = now - std::max(charge.sent_at, head_since_);
  head_since_ = std::max(head_since_, now);  // another gateway's first token is heard of late
  end_prefill(charge, head_since_);
}

void Load::measure(const Charge& charge, const Usage& usage, Time now) {
  if (!charge.only_decodes) measure_prefill(charge, usage, now);
  const double output_tokens = usage.output_tokens.value_or(usage.output_events);
  if (charge.first_token_at && output_tokens > 1)
    decode_pace_.measure(output_tokens - 1, now - *charge.first_token_at, now);
  measure_token_time(charge, usage, now);
}

void Load::measure_prefill(const Charge& charge, const Usage& usage, Time now) {
  auto work = static_cast<double>(charge.work);
  const bool is_counted = usage.prompt_tokens > 0U && usage.cached_tokens;
  if (is_counted) {
    const double cached_share = std::min(1.0, static_cast<double>(*usage.cached_tokens) / *usage.prompt_tokens);
    work = prefill_work(cached_share * charge.prompt_bytes, charge.prompt_bytes);
    if (static_cast<double>(charge.work) > (2 * work) + first_token_work) overcharged_at_ = now;
  }
  const double output_tokens = usage.output_tokens.value_or(usage.output_events);
  delivered_pace_.measure(work, now - std::max(std::exchange(delivered_at_, now), charge.sent_at), now);
  const auto sample = [&](PrefillRate::Sample::Span span, Duration time, double tokens, double other_work = 0) {
    prefill_rate_.add({.work = work,
                       .work_is_guessed = !is_counted,
                       .span = span,
                       .time = time,
                       .output_tokens = tokens,
                       .other_work = other_work,
                       .before = charge.counters_before},
                      now);
  };
  using enum PrefillRate::Sample::Span;
  if (usage.prefill_time) {
    prefill_pace_.measure(work, *usage.prefill_time, now);
    sample(prefill, *usage.prefill_time, 0);
  } else if (charge.first_token_at) {
    prefill_pace_.measure(work + first_token_work, charge.prefill_time, now);
    // Prompts that meet are computed in the same steps, so only a lone one's first token times its own prefill.
    if (charge.work_met <= lone_work_met_max * work) sample(to_first_token, *charge.first_token_at - charge.sent_at, 0);
  } else if (output_tokens > 0) {
    // It stood still for every prompt that was computed meanwhile.
    const double other_work = work_done(now) - charge.work_done_before - static_cast<double>(charge.work);
    if (other_work <= 0 || overcharged_at_ < charge.sent_at)
      sample(whole_reply, now - charge.sent_at, output_tokens, std::max(0.0, other_work));
    plain_fit_.add(work, output_tokens, now - charge.sent_at);
    if (const auto slope = plain_fit_.seconds_per_work()) prefill_pace_.measure(work, from_seconds(work * *slope), now);
  }
}

void Load::measure_token_time(const Charge& charge, const Usage& usage, Time now) {
  const Time prefilled_at = usage.prefill_time ? charge.sent_at + *usage.prefill_time : charge.ready_at;
  // A plain reply shows no first token, so it counts only where a wrong guess at its prefill matters little.
  if (!charge.first_token_at && now - prefilled_at < prefilled_at - charge.sent_at) return;
  const double requests = ((charge.in_flight + in_flight_) / 2.0) + std::min(foreign_requests(now), 1e6);
  token_times_.measure(static_cast<std::uint32_t>(std::lround(requests)),
                       usage.output_tokens.value_or(usage.output_events),
                       now - charge.first_token_at.value_or(prefilled_at), now);
}

void Load::read_report(const EngineReport& report, double bytes_per_token, Time now) {
  prefill_rate_.read_report(report, bytes_per_token);
  if (!report.running) return;
  const double waiting = report.waiting.value_or(0);
  // The gauges are a moment old, so a small excess may be requests of ours that have since ended.
  const double excess = *report.running + waiting - (in_flight_ * (1 + gauge_lag_share)) - 1;
  foreign_running_ = (foreign_requests(now) + std::max(0.0, excess)) / 2;
  foreign_work_ =
      std::clamp(waiting - streams_prefilling_ - (plain_backlog(now) / std::max(prefill_pace_.mean_work(), 1.0)), 0.0,
                 foreign_running_) *
      prefill_pace_.mean_work();
  is_swamped_ = waiting >= std::max(swamping_requests_min, swamping_share * *report.running);
  foreign_until_ = now + report_lifetime;
  if (foreign_running_ >= 1) shared_until_ = now + sharing_lifetime;
}

double Load::queued_work(Time now) const {
  const auto waiting = static_cast<double>(stream_work_);
  const double done = std::min(to_seconds(now - head_since_) * work_per_second(), waiting * drained_share_max);
  return waiting - done + plain_backlog(now) + (now < foreign_until_ ? foreign_work_ : 0);
}

void Load::remove(Charge& charge, Time now) {
  if (!charge.prefilled) end_prefill(charge, now);
  --in_flight_;
  if (charge.elsewhere) --elsewhere_;
  running_bytes_ -= charge.prompt_bytes;
}

void Load::end_prefill(Charge& charge, Time now) {
  charge.prefilled = true;
  if (charge.only_decodes) return;
  if (charge.stream) {
    stream_work_ -= charge.work;
    --streams_prefilling_;
    if (charge.sent_at <= head_since_) head_since_ = now;
    return;
  }
  plain_work_ -= charge.work;
  plain_backlog_ = std::min(plain_backlog(now), static_cast<double>(plain_work_));
  plain_backlog_at_ = now;
}

double Load::work_done(Time now) const { return sent_work_ - static_cast<double>(stream_work_) - plain_backlog(now); }

double Load::plain_backlog(Time now) const {
  if (plain_backlog_ == 0) return 0;
  return std::max(0.0, plain_backlog_ - (to_seconds(now - plain_backlog_at_) * work_per_second()));
}

double Load::work_per_second() const { return prefill_pace_.last_per_second().value_or(assumed_work_per_second); }

}  // namespace warmroute::core
