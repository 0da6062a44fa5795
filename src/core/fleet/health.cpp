#include "core/fleet/health.hpp"

#include <algorithm>
#include <utility>

namespace warmroute::core {
namespace {

// A busy engine may fail its probes while it serves well.
constexpr Duration progress_counts_for = 10s;
constexpr std::uint32_t failures_to_eject = 5;
constexpr Duration first_ejection = 2s;
constexpr std::uint32_t ejection_doublings_max = 5;

}  // namespace

void Health::probed(Probe probe, Time now) {
  lifeless_since_ = probe == Probe::passed ? never : std::min(lifeless_since_, now);
  hung_ = hung_ && probe == Probe::failed;
  probe_passed_ = probe == Probe::passed;
  if (probe == Probe::unreachable) could_not_connect();
}

void Health::progressed(Time now) {
  alive_until_ = now + progress_counts_for;
  lifeless_since_ = never;
  hung_ = false;
  if (!ejected(now)) on_trial_ = false;
}

void Health::served(Time now) {
  progressed(now);
  failures_in_a_row_ = 0;
  if (!ejected(now)) ejections_in_a_row_ = 0;
}

void Health::could_not_connect() {
  probe_passed_ = false;
  alive_until_ = Time::min();
}

void Health::failed(Time now) {
  if (ejected(now) || (++failures_in_a_row_ < failures_to_eject && ejections_in_a_row_ == 0)) return;
  eject(now);
}

void Health::hangs(Time now) {
  if (!std::exchange(hung_, true)) eject(now);
}

void Health::eject(Time now) {
  ++ejections_;
  on_trial_ = true;
  ejected_until_ = now + (first_ejection * (1U << std::min(ejections_in_a_row_++, ejection_doublings_max)));
  failures_in_a_row_ = 0;
}

}  // namespace warmroute::core
