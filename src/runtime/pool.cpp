#include "runtime/pool.hpp"

#include <algorithm>
#include <random>
#include <thread>

#include "telemetry/log.hpp"

namespace warmroute::runtime {

Pool::Pool(const config::Pool& settings, std::shared_ptr<core::Charges> charges)
    : name_(settings.name),
      charges_(std::move(charges)),
      policy_(settings.policy),
      router_(core::make_policy(policy_, std::random_device()())),
      insight_(router_, std::random_device()()) {
  router_.set_observer(&insight_);
  router_.units().set_charges(charges_.get());
  configure(settings);
}

Result<Lease, core::Refusal> Pool::admit(const Fingerprint& prompt, insight::Account account) {
  const std::scoped_lock lock(mutex_);
  account.admitted_at = Clock::now();
  account.wanted_prefix = warming_.note(prompt, account.admitted_at);
  const auto admission = router_.submit(prompt, account.admitted_at);
  wake_waiters();
  if (admission.refusal) return *admission.refusal;
  if (!admission.grant) return Lease(shared_from_this(), admission.ticket, account, {}, nullptr);
  return Lease(shared_from_this(), admission.ticket, account, *admission.grant,
               members_[admission.grant->replica].backend);
}

void Pool::first_token(const Lease& lease) {
  const std::scoped_lock lock(mutex_);
  const Time now = Clock::now();
  router_.first_token(lease.ticket_, now);
  wake_waiters();
  insight_.first_token(lease.ticket_, lease.account_, now);
}

bool Pool::retry(Lease& lease, core::Outcome outcome) {
  if (outcome == core::Outcome::unreachable) warn_unreachable(*lease.backend_);
  const std::scoped_lock lock(mutex_);
  const auto grant = router_.retry(lease.ticket_, outcome, Clock::now());
  if (!grant) return false;
  wake_waiters();
  ++members_[lease.grant_.replica].attempts[{lease.account_.route, outcome}];
  lease.grant_ = *grant;
  lease.backend_ = members_[grant->replica].backend;
  return true;
}

// The next probe may be seconds away, and may find the replica back.
void Pool::warn_unreachable(const Backend& backend) {
  {
    const std::scoped_lock lock(mutex_);
    if (!is_current(backend) || !router_.fleet()[backend.id].health.usable(Clock::now())) return;
  }
  set_warning(backend, "connect_failed",
              "a request could not connect to it, so it counts as down until a probe passes");
}

void Pool::finish(const Lease& lease, core::Outcome outcome, const Usage& usage) {
  if (outcome == core::Outcome::unreachable) warn_unreachable(*lease.backend_);
  std::optional<insight::Warning> warning;
  {
    const std::scoped_lock lock(mutex_);
    const Time now = Clock::now();
    router_.finish(lease.ticket_, outcome, usage, now);
    wake_waiters();
    ++members_[lease.grant_.replica].attempts[{lease.account_.route, outcome}];
    warning = insight_.finish(lease.ticket_, lease.account_, outcome, usage, now);
  }
  if (warning) set_warning(*lease.backend_, std::string(warning->code), std::string(warning->message));
}

void Pool::observe(const Backend& backend, core::Probe probe) {
  {
    const std::scoped_lock lock(mutex_);
    if (!is_current(backend)) return;
    router_.observe(backend.id, probe, Clock::now());
    wake_waiters();
  }
  set_warning(backend, "connect_failed", "");
  log_ejection(backend);
}

void Pool::observe(const Backend& backend, const EngineReport& report) {
  {
    const std::scoped_lock lock(mutex_);
    if (!is_current(backend)) return;
    router_.observe(backend.id, report, Clock::now());
    insight_.observe(backend.id, report, Clock::now());
  }
  set_warning(backend, "prefix_caching_off",
              report.prefix_caching.value_or(true)
                  ? ""
                  : "the engine reports that prefix caching is off, so no prompt is "
                    "reused; start vLLM with --enable-prefix-caching, or SGLang without --disable-radix-cache");
}

void Pool::observe_sleep(const Backend& backend, const std::string& why) {
  const bool asleep = !why.empty();
  backend.is_asleep.set(asleep);
  {
    const std::scoped_lock lock(mutex_);
    if (!is_current(backend)) return;
    if (router_.fleet()[backend.id].health.asleep() != asleep) router_.observe_sleep(backend.id, asleep, Clock::now());
    wake_waiters();
  }
  set_warning(backend, "asleep", why);
}

bool Pool::is_stalled(const Backend& backend) const {
  const std::scoped_lock lock(mutex_);
  const core::Replica& replica = router_.fleet()[backend.id];
  return replica.load.own_in_flight() > 0 && !replica.health.is_working(Clock::now());
}

bool Pool::any_usable() const {
  const std::scoped_lock lock(mutex_);
  return any_usable_of(router_.fleet().active());
}

bool Pool::any_usable(std::string_view model) const {
  const std::scoped_lock lock(mutex_);
  return any_usable_of(router_.fleet().serving(model));
}

bool Pool::any_usable_of(std::span<const core::ReplicaId> replicas) const {
  const Time now = Clock::now();
  return std::ranges::any_of(replicas, [&](core::ReplicaId id) { return router_.fleet()[id].health.usable(now); });
}

core::Forecast Pool::forecast(const Fingerprint& prompt) {
  const std::scoped_lock lock(mutex_);
  return router_.forecast(prompt, Clock::now());
}

bool Pool::lists_models() const {
  const std::scoped_lock lock(mutex_);
  return router_.fleet().model_count() > 0;
}

core::Beliefs Pool::export_beliefs() const {
  core::Beliefs beliefs;
  for (std::size_t part = 0; part < core::Beliefs::parts; ++part) {
    std::this_thread::sleep_for(50us);  // the lock is not fair, so taking it again at once would starve the workers
    const std::scoped_lock lock(mutex_);
    router_.export_beliefs(part, beliefs);
  }
  return beliefs;
}

void Pool::import_beliefs(const core::Beliefs& beliefs) {
  const std::scoped_lock lock(mutex_);
  router_.import_beliefs(beliefs, Clock::now());
}

}  // namespace warmroute::runtime
