#include "core/overload.hpp"

#include <algorithm>
#include <cmath>

#include "core/router.hpp"

namespace warmroute::core {
namespace {

constexpr Duration refusal_memory = 10s;
constexpr Duration queue_wait_min = 1s;
constexpr double backlog_seconds_min = 2;
constexpr std::uint32_t backlog_requests_min = 4;  // one long prompt is no overload

bool is_behind(const Load& load, Time now) {
  const bool has_backlog = load.queued_work(now) >= backlog_seconds_min * load.work_per_second();
  return load.is_swamped(now) || (has_backlog && load.in_flight() >= backlog_requests_min);
}

}  // namespace

Overload Router::overload(Time now) const {
  Overload overload{.held = held_.entries().size(),
                    .queued = queue_.entries().size(),
                    .longest_wait = held_.longest_wait(now),
                    .held_total = held_total_,
                    .slo_refusals = slo_refusals_,
                    .think_time = gate_.think_time(),
                    .usable_cache_share = gate_.usable_share()};
  Duration queue_wait{};
  for (const auto& [ticket, entry] : queue_.entries()) queue_wait = std::max(queue_wait, now - entry.queued_at);
  overload.longest_wait = std::max(overload.longest_wait, queue_wait);

  std::uint32_t usable = 0;
  std::uint32_t behind = 0;
  for (const ReplicaId id : fleet_.active()) {
    if (!fleet_[id].health.usable(now)) continue;
    ++usable;
    if (is_behind(fleet_[id].load, now)) ++behind;
  }
  const auto refused_of_late = [&](Time last) { return last != Time() && now < last + refusal_memory; };
  if (overload.held > 0 || refused_of_late(refused_for_cache_at_)) {
    overload.shortage = Shortage::cache;
  } else if (2 * behind > usable || queue_wait >= queue_wait_min || refused_of_late(refused_for_compute_at_)) {
    overload.shortage = Shortage::compute;
  } else {
    return overload;
  }
  const double for_cache = usable + std::ceil(gate_.replicas_for(overload.held * sharing_.gateways()));
  const std::uint32_t by_demand =
      overload.held > 0 ? static_cast<std::uint32_t>(for_cache) : units_.totals(fleet_, now).wanted_replicas;
  overload.wanted_replicas = std::max(usable + 1, by_demand);
  return overload;
}

}  // namespace warmroute::core
