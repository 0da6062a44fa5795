#include "core/fleet/load.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

constexpr double assumed_work_per_second = 40'000;
// Any first token waits for a step of the engine. Without this, short prefills would make a replica look slow.
constexpr double fixed_work = 2000;
constexpr double ready_seconds_max = 3600;

}  // namespace

Load::Charge Load::add(std::uint32_t prompt_bytes, std::uint32_t cached_bytes, bool stream, Time now) {
  const auto work = static_cast<std::uint64_t>(prefill_work(cached_bytes, prompt_bytes));
  ++in_flight_;
  running_bytes_ += prompt_bytes;
  if (stream) {
    stream_work_ += work;
  } else {
    plain_backlog_ = plain_backlog(now) + static_cast<double>(work);
    plain_backlog_at_ = now;
    plain_work_ += work;
  }
  return {.prompt_bytes = prompt_bytes,
          .work = work,
          .stream = stream,
          .sent_at = now,
          .ready_at = now + from_seconds(std::min(queued_work(now) / work_per_second(), ready_seconds_max))};
}

void Load::first_token(Charge& charge, Time now) {
  if (charge.prefilled) return;
  charge.first_token_at = now;
  charge.prefill_time = now - std::max(charge.sent_at, last_first_token_);
  last_first_token_ = now;
  end_prefill(charge, now);
}

void Load::measure(const Charge& charge, const Usage& usage, Time now) {
  auto work = static_cast<double>(charge.work);
  if (usage.prompt_tokens > 0U && usage.cached_tokens) {
    const double cached_share = std::min(1.0, static_cast<double>(*usage.cached_tokens) / *usage.prompt_tokens);
    work = prefill_work(cached_share * charge.prompt_bytes, charge.prompt_bytes);
  }
  if (usage.prefill_time) {
    prefill_pace_.measure(work, *usage.prefill_time, now);
  } else if (charge.first_token_at) {
    prefill_pace_.measure(work + fixed_work, charge.prefill_time, now);
  }
  if (charge.first_token_at && usage.output_tokens > 1U) {
    decode_pace_.measure(*usage.output_tokens - 1, now - *charge.first_token_at, now);
  }
}

void Load::remove(Charge& charge, Time now) {
  if (!charge.prefilled) end_prefill(charge, now);
  --in_flight_;
  running_bytes_ -= charge.prompt_bytes;
}

void Load::end_prefill(Charge& charge, Time now) {
  charge.prefilled = true;
  if (charge.stream) {
    stream_work_ -= charge.work;
    return;
  }
  plain_work_ -= charge.work;
  plain_backlog_ = std::min(plain_backlog(now), static_cast<double>(plain_work_));
  plain_backlog_at_ = now;
}

double Load::plain_backlog(Time now) const {
  if (plain_backlog_ == 0) return 0;
  return std::max(0.0, plain_backlog_ - (to_seconds(now - plain_backlog_at_) * work_per_second()));
}

double Load::work_per_second() const { return prefill_pace_.last_per_second().value_or(assumed_work_per_second); }

}  // namespace warmroute::core
