// A Pool's limits, its queue's waiters, and its ejections.

#include <algorithm>

#include "runtime/pool.hpp"
#include "telemetry/log.hpp"

namespace warmroute::runtime {

void Pool::set_limits(const config::Settings& settings) {
  const config::Limits& limits = settings.limits;
  const auto own = std::ranges::find(settings.pools, name_, &config::Pool::name);
  if (own == settings.pools.end()) return;
  const std::scoped_lock lock(mutex_);
  costs_ = own->costs;
  insight_.configure(limits.index_bytes_max / 2, costs_.gpus_per_replica);
  router_.set_limits({.index_bytes_max = limits.index_bytes_max,
                      .in_flight_max = own->in_flight_max,
                      .queue = {.requests_max = limits.queue_requests_max,
                                .bytes_max = limits.queue_bytes_max,
                                .timeout = limits.queue_timeout},
                      .retries = {.per_request = limits.retries,
                                  .traffic_share = limits.retry_percent / 100.0,
                                  .per_second = static_cast<double>(limits.retries_per_second)},
                      .hang_timeout = limits.hang_timeout,
                      .tenants = shares_of(settings.tenants),
                      .queued_prefill_max = own->queued_prefill_max});
  router_.admit_waiting(Clock::now());
  wake_waiters();
}

void Pool::wake_waiters() {
  for (const auto& admission : router_.take_admissions()) {
    Waiter& waiter = waiters_[admission.ticket];
    waiter.admission = admission;
    if (waiter.wake) waiter.wake();
  }
}

std::optional<core::Refusal> Pool::take_turn(Lease& lease, std::function<void()> wake) {
  const std::scoped_lock lock(mutex_);
  Waiter& waiter = waiters_[lease.ticket_];
  waiter.wake = std::move(wake);
  if (!waiter.admission.grant) return waiter.admission.refusal;
  lease.grant_ = *waiter.admission.grant;
  lease.backend_ = members_[lease.grant_.replica].backend;
  waiters_.erase(lease.ticket_);
  return std::nullopt;
}

// A grant that came too late for its waiter goes straight to the next one.
void Pool::leave_queue(const Lease& lease, core::Outcome outcome) {
  const std::scoped_lock lock(mutex_);
  const auto waiter = waiters_.find(lease.ticket_);
  const bool granted = waiter != waiters_.end() && waiter->second.admission.grant;
  router_.finish(lease.ticket_, granted ? core::Outcome::cancelled : outcome, {}, Clock::now());
  insight_.finish(lease.ticket_, lease.account_, core::Outcome::cancelled, {}, Clock::now());
  wake_waiters();
  waiters_.erase(lease.ticket_);
}

bool Pool::requeue(Lease& lease, core::Outcome outcome) {
  const std::scoped_lock lock(mutex_);
  if (!router_.requeue(lease.ticket_, outcome, Clock::now())) return false;
  ++members_[lease.grant_.replica].attempts[{lease.account_.route, outcome}];
  lease.backend_ = nullptr;
  wake_waiters();
  return true;
}

bool Pool::give_up_if_hung(const Lease& lease) {
  {
    const std::scoped_lock lock(mutex_);
    if (!router_.give_up_if_hung(lease.ticket_, Clock::now())) return false;
  }
  log_ejection(*lease.backend_);
  return true;
}

void Pool::log_ejection(const Backend& backend) {
  std::unique_lock lock(mutex_);
  Member& member = members_[backend.id];
  if (member.backend.get() != &backend) return;
  const core::Health& health = router_.fleet()[backend.id].health;
  const bool ejected = std::exchange(member.ejections_logged, health.ejections()) != health.ejections();
  const bool returned = (ejected || member.return_unlogged) && health.usable(Clock::now());
  member.return_unlogged = (ejected || member.return_unlogged) && !returned;
  const char* cause = health.hung() ? "its probes fail and it has answered nothing for limits.hang_timeout"
                                    : "its requests keep failing";
  lock.unlock();
  if (ejected) {
    telemetry::log(telemetry::Level::warning, "{} ({}) is ejected: {}", backend.name, to_string(backend.url), cause);
  }
  if (returned) {
    telemetry::log(telemetry::Level::info, "{} ({}) is back, with one request at a time until one succeeds",
                   backend.name, to_string(backend.url));
  }
}

}  // namespace warmroute::runtime
