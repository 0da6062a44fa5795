#include "core/fleet/load.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

constexpr double rate_memory = 0.95;
constexpr double prefill_bytes_per_second_min = 1;

}  // namespace

Load::Charge Load::add(std::uint32_t prompt_bytes, std::uint32_t prefill_bytes, bool stream, Time now) {
  ++in_flight_;
  running_bytes_ += prompt_bytes;
  if (stream) {
    stream_queued_bytes_ += prefill_bytes;
  } else {
    plain_backlog_bytes_ = plain_queued_bytes(now) + prefill_bytes;
    plain_backlog_at_ = now;
    plain_open_bytes_ += prefill_bytes;
  }
  return {.prompt_bytes = prompt_bytes,
          .prefill_bytes = prefill_bytes,
          .stream = stream,
          .sent_at = now,
          .ready_at = now + from_seconds(queued_bytes(now) / prefill_rate_)};
}

void Load::first_token(Charge& charge, Time now) {
  if (charge.prefilled) return;
  charge.prefill_time = now - std::max(charge.sent_at, last_first_token_);
  last_first_token_ = now;
  end_prefill(charge, now);
}

void Load::remove(Charge& charge, Time now) {
  if (!charge.prefilled) end_prefill(charge, now);
  --in_flight_;
  running_bytes_ -= charge.prompt_bytes;
}

// A least-squares line through the origin: long prefills weigh most, and they are the least blurred by fixed costs.
void Load::measure_prefill(double bytes, Duration time) {
  if (bytes <= 0 || time <= Duration::zero()) return;
  measured_work_ = (measured_work_ * rate_memory) + (bytes * bytes);
  measured_time_ = (measured_time_ * rate_memory) + (bytes * to_seconds(time));
  prefill_rate_ = std::max(measured_work_ / measured_time_, prefill_bytes_per_second_min);
}

void Load::end_prefill(Charge& charge, Time now) {
  charge.prefilled = true;
  if (charge.stream) {
    stream_queued_bytes_ -= charge.prefill_bytes;
    return;
  }
  plain_open_bytes_ -= charge.prefill_bytes;
  plain_backlog_bytes_ = std::min(plain_queued_bytes(now), static_cast<double>(plain_open_bytes_));
  plain_backlog_at_ = now;
}

double Load::plain_queued_bytes(Time now) const {
  if (plain_backlog_bytes_ == 0) return 0;
  return std::max(0.0, plain_backlog_bytes_ - (to_seconds(now - plain_backlog_at_) * prefill_rate_));
}

}  // namespace warmroute::core
