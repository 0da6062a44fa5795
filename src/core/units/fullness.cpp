#include "core/units/fullness.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double overfull_prefill_factor = 1.5;
constexpr double overfull_requests_factor = 1.05;
constexpr double memory_short_usage = 0.9;
constexpr double limit_growth = 1.2;

// How the engine's queue corrects the speed of plain replies' prefill.
struct Correction {
  std::uint32_t waiting_max;
  double gain;
  double loss;
};
constexpr Correction never_idle{.waiting_max = 2, .gain = 1.2, .loss = 0.85};
constexpr Correction never_late{.waiting_max = 0, .gain = 1.07, .loss = 0.8};  // where batch must leave room
constexpr double plain_speed_min = 0.25;
constexpr double plain_speed_max = 8;
constexpr double plain_filled_share = 0.25;
constexpr double plain_seconds_max = 3600;
constexpr Duration limit_lifetime = 10s;
constexpr Duration rest = 500ms;

}  // namespace

// Reports are seconds apart. So one that shows a queue sets a limit on requests, and each that ends makes room at once.
void Fullness::read_report(const EngineReport& report, const Load& load, Duration prefill_max, Time now) {
  slots_ = report.slots.value_or(slots_);
  if (!report.running || !report.waiting) return;
  if (std::exchange(plain_filled_, false)) {
    const Correction& correction = plain_yields_ ? never_late : never_idle;
    const double change = *report.waiting > correction.waiting_max ? correction.loss : correction.gain;
    plain_speed_ = std::clamp(plain_speed_ * change, plain_speed_min, plain_speed_max);
  }
  plain_yields_ = false;
  const double running = *report.running;
  const bool memory_short = report.kv_usage >= memory_short_usage;
  // Plain replies do not show when their prefill ends, so their backlog may be far longer than we estimate.
  const double mean_work = load.prefill_pace().mean_work();
  const double usual_waiting = mean_work > 0 ? to_seconds(prefill_max) * load.work_per_second() / mean_work : 0;
  const double tolerated = memory_short ? 0 : std::clamp(usual_waiting, 1.0, running + 1);
  if (*report.waiting > 2 * tolerated) {
    requests_max_ = running + tolerated;
  } else if (now < limited_until_ && 2 * running >= requests_max_) {
    requests_max_ = (requests_max_ * (memory_short ? 1 : limit_growth)) + 1;
  } else {
    limited_until_ = {};
    return;
  }
  limited_until_ = now + limit_lifetime;
}

void Fullness::add_plain(double prefill_seconds, const Load& load, Duration prefill_max, bool yields, Time now) {
  plain_yields_ = plain_yields_ || yields;
  const double ahead = load.in_flight() > 1 ? plain_seconds(now) : 0;
  plain_ends_at_ = now + from_seconds(std::min(ahead + (prefill_seconds / plain_speed_), plain_seconds_max));
  plain_filled_ = plain_filled_ || (ahead > 0 && plain_seconds(now) >= plain_filled_share * to_seconds(prefill_max));
}

double Fullness::plain_seconds(Time now) const { return std::max(0.0, to_seconds(plain_ends_at_ - now)); }

void Fullness::turned_away(Time now) { resting_until_ = now + rest; }

Fullness::Level Fullness::level(const Load& load, Duration prefill_max, Time now) const {
  if (now < resting_until_) return Level::overfull;
  // Whatever others send it, we get a turn.
  if (load.own_in_flight() == 0) return Level::room;
  // The Load's rate is too rough for plain replies: one too low would leave the replica idle.
  const double stream_seconds = (load.queued_work(now) - load.plain_backlog(now)) / load.work_per_second();
  const double prefill = (stream_seconds + plain_seconds(now)) / to_seconds(prefill_max);
  const double requests = load.in_flight() + std::floor(load.foreign_requests(now));
  const double reported_max = now < limited_until_ ? requests_max_ : HUGE_VAL;
  const double requests_max = slots_ > 0 ? slots_ : reported_max;
  if (prefill >= overfull_prefill_factor || requests > requests_max * overfull_requests_factor) return Level::overfull;
  return prefill >= 1 || requests >= requests_max ? Level::full : Level::room;
}

}  // namespace warmroute::core
