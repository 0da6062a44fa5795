#include "proxy/crash_guard.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace warmroute::proxy {
namespace {

using runtime::CrashSuspects;

// The next probe may be seconds away, and SDKs try again sooner.
net::Task<bool> has_stopped(std::shared_ptr<const runtime::Backend> backend) {
  net::Origin origin(backend->url, {.connect_timeout = 1s}, backend->tls);
  const net::Origin::Call call{.target = backend->is_container ? "/ping" : "/health", .deadline = Clock::now() + 1s};
  const auto health = co_await origin.fetch(call);
  if (health) co_return health->status >= 500;
  co_return health.error() != net::Fault::timed_out&& health.error() != net::Fault::no_descriptors;
}

// The first of these replicas that has stopped, or null.
net::Task<const runtime::Backend*> find_the_dead(CrashSuspects& suspects, std::span<CrashSuspects::Failure> failures) {
  for (CrashSuspects::Failure& failure : failures) {
    if (!failure.died) failure.died = co_await has_stopped(failure.backend);
    if (failure.died) suspects.note_death(*failure.backend, Clock::now());
  }
  const auto dead = std::ranges::find(failures, true, &CrashSuspects::Failure::died);
  co_return dead == failures.end() ? nullptr : dead->backend.get();
}

}  // namespace

net::Task<bool> clear_of_crashes(Request& request) {
  CrashSuspects& suspects = request.worker.runtime().crash_suspects();
  auto failures = suspects.failures_of(request.identity, Clock::now());
  if (failures.size() >= CrashSuspects::deaths_max && !suspects.is_barred(request.identity, Clock::now())) {
    co_await find_the_dead(suspects, failures);
  }
  if (!suspects.is_barred(request.identity, Clock::now())) co_return true;
  co_return request.fail(
      {.status = 422,
       .code = "request_ends_engines",
       .message = fmt::format("Two engines have failed under this very request, so it is refused for up to {} minutes. "
                              "Change it, or have the operator read the engines' logs.",
                              CrashSuspects::memory / 1min),
       .forbids_retry = true});
}

void note_for_crashes(Request& request, core::Outcome outcome, bool died) {
  CrashSuspects& suspects = request.worker.runtime().crash_suspects();
  if (outcome == core::Outcome::served && suspects.any()) suspects.note_served(request.identity);
  if (!died && outcome != core::Outcome::broken && outcome != core::Outcome::errored) return;
  // What was down already did not go down of this, and a call without a body is everybody's.
  if (!request.lease || request.lease->waiting() || request.lease->grant().last_resort) return;
  if (request.prompt.size_bytes == 0) return;
  if (request.id.empty()) request.identify();
  suspects.note_failure(request.identity, request.id,
                        {.backend = request.lease->backend(), .at = Clock::now(), .died = died});
}

net::Task<bool> may_risk_another_replica(Request& request) {
  CrashSuspects& suspects = request.worker.runtime().crash_suspects();
  auto failures = suspects.failures_of(request.identity, Clock::now());
  if (failures.size() < CrashSuspects::deaths_max) co_return true;
  const auto earlier = std::span(failures).first(failures.size() - 1);
  const runtime::Backend* dead = co_await find_the_dead(suspects, earlier);
  if (dead == nullptr) co_return true;
  suspects.bar_briefly(request.identity, Clock::now());
  co_return request.fail(
      {.status = 502,
       .code = "request_ends_engines",
       .message = fmt::format("Replica {} stopped while it had this request, and then {} failed on it. It may be what "
                              "ends them, so it is not tried again.",
                              dead->name, failures.back().backend->name),
       .forbids_retry = true},
      telemetry::End::replica);
}

}  // namespace warmroute::proxy
