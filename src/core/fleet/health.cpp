#include "core/fleet/health.hpp"

#include <algorithm>
#include <utility>

namespace warmroute::core {
namespace {

// A busy engine may fail its probes while it serves well.
constexpr Duration progress_counts_for = 10s;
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
  record.progressed();
  if (!ejected(now)) on_trial_ = false;
}

void Health::served(Time now) {
  progressed(now);
  record.served();
  settled_at_ = now;
  if (!ejected(now)) ejections_in_a_row_ = 0;
}

void Health::could_not_connect() {
  probe_passed_ = false;
  alive_until_ = Time::min();
}

void Health::hangs(Time now) {
  last_failure = Outcome::unreachable;
  eject(now);
  hung_ = true;
}

void Health::eject(Time now) {
  if (ejected(now)) return;
  ++ejections_;
  last_ejection_ = {.at = now, .cause = last_failure};
  context.forget_refusals();
  on_trial_ = true;
  ejected_until_ = now + (first_ejection * (1U << std::min(ejections_in_a_row_++, ejection_doublings_max)));
  settled_at_ = now;
}

}  // namespace warmroute::core
