#include "features/crash_guard/crash_guard.hpp"

#include <fmt/format.h>

#include "apis/problems.hpp"
#include "core/failover/judgement.hpp"
#include "net/loop.hpp"

namespace warmroute::features {
namespace {

using runtime::CrashSuspects;

constexpr Duration ruling_poll = 50ms;

// The next probe may be seconds away, and SDKs try again sooner.
Task<> look_for_life(CrashSuspects& suspects, std::shared_ptr<const pool::Backend> backend) {
  const Time asked_at = Clock::now();
  net::Origin origin(backend->url, {.connect_timeout = 1s}, backend->tls);
  const net::Origin::Fetch call{.target = backend->is_container ? "/ping" : "/health", .deadline = asked_at + 1s};
  const auto health = co_await origin.fetch(call);
  const bool stopped = health ? health->status >= 500
                              : health.error() != net::Fault::timed_out && health.error() != net::Fault::no_descriptors;
  if (stopped) {
    suspects.note_death(*backend, Clock::now());
  } else {
    suspects.note_alive(*backend, asked_at);
  }
}

wire::Problem ends_engines(const Request& request) {
  return {.status = request.report.record.attempts > 0 ? 502U : 422U,
          .code = "request_ends_engines",
          .message =
              fmt::format("Two engines have stopped while they had this very request. It may be what ends them, so it "
                          "is refused for up to {} minutes. Change it, or have the operator read the engines' logs.",
                          CrashSuspects::memory / 1min),
          .forbids_retry = true};
}

// A dying engine, or a proxy before it, may say anything but a considered refusal.
bool may_be_a_death(const AttemptEnd& end) {
  if (end.died) return true;
  const bool refused = end.status >= 300 && end.status < 500;
  return core::did_no_work(end.outcome) && end.outcome != core::Outcome::unreachable && !refused;
}

}  // namespace

Task<bool> clear_of_crashes(Request& request) {
  CrashSuspects& suspects = request.worker.runtime().crash_suspects();
  for (;;) {
    const auto ruling = suspects.rule_on(request.identity, *request.lease().backend(), Clock::now());
    if (ruling.barred) co_return request.fail(ends_engines(request));
    if (!ruling.must_wait) co_return true;
    if (ruling.to_probe) {
      co_await look_for_life(suspects, ruling.to_probe);
    } else {
      co_await net::sleep_for(ruling_poll);
    }
    if (request.waits.is_cut_off) co_return request.fail(apis::shutting_down());
    if (request.waits.client_left) co_return false;
  }
}

void note_for_crashes(Request& request, AttemptEnd end) {
  CrashSuspects& suspects = request.worker.runtime().crash_suspects();
  const bool clears = end.outcome == core::Outcome::served && suspects.any();
  // A call without a body is everybody's.
  if (!(clears || may_be_a_death(end)) || request.prompt.size_bytes == 0) return;
  if (request.attempt.backend() == nullptr) return;
  const pool::Lease& lease = request.lease();
  const CrashSuspects::Delivery delivery{.backend = lease.backend(),
                                         .model = hash_bytes(request.prompt.model),
                                         .sent_at = request.attempt.sent_at,
                                         .ended_at = Clock::now(),
                                         .died = end.died};
  if (clears) return suspects.note_served(request.identity, delivery);
  // What was down already, or was being taken out, did not go down of this.
  if (lease.grant().last_resort || lease.pool().members.is_leaving(*lease.backend())) return;
  if (request.report.id.empty()) request.identify();
  suspects.note_failure(request.identity, request.report.id, delivery);
}

}  // namespace warmroute::features
