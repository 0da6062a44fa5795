#include "pool/lease.hpp"

#include <utility>

#include "pool/pool.hpp"

namespace warmroute::pool {

using core::Outcome;

Result<Lease, core::Refusal> Lease::take(Pool& pool, const Fingerprint& prompt, const observe::Account& account) {
  State state{.pool = pool.shared_from_this(), .account = account};
  const auto refusal = pool.scheduler.change([&](Routing& routing, Time now) {
    state.account.admitted_at = now;
    if (!prompt.is_prefill_leg) state.wanted_prefix = routing.warmer.note(prompt, now);
    const core::Admission admission = routing.router.submit(prompt, now);
    state.ticket = admission.ticket;
    state.is_held = admission.is_held;
    if (admission.grant) {
      state.grant = *admission.grant;
      state.backend = routing.backends[state.grant.replica];
    }
    return admission.refusal;
  });
  if (refusal) return *refusal;
  return Lease(std::move(state));
}

Lease& Lease::operator=(Lease&& other) noexcept {
  std::swap(state_, other.state_);
  std::swap(open_, other.open_);
  return *this;
}

std::optional<core::Refusal> Lease::take_turn(std::function<void()> wake) {
  return pool().scheduler.change([&](Routing& routing, Time) -> std::optional<core::Refusal> {
    Routing::Waiter& waiter = routing.waiters[ticket()];
    waiter.wake = std::move(wake);
    if (waiter.admission.ticket != 0) state_.is_held = waiter.admission.is_held;
    if (!waiter.admission.grant) return waiter.admission.refusal;
    state_.grant = *waiter.admission.grant;
    state_.backend = routing.backends[grant().replica];
    routing.waiters.erase(ticket());
    return std::nullopt;
  });
}

void Lease::end_hold() {
  pool().scheduler.change([this](Routing& routing, Time now) { routing.router.end_hold(ticket(), now); });
}

void Lease::first_token() {
  pool().scheduler.change([this](Routing& routing, Time now) {
    routing.router.first_token(ticket(), now);
    routing.events.first_token(ticket(), state_.account, state_.request_id, now);
  });
}

bool Lease::move_on(Outcome outcome) {
  end_attempt(outcome);
  const auto left = backend();
  const bool moved = pool().scheduler.change([&](Routing& routing, Time now) {
    const auto next = routing.router.retry(ticket(), outcome, now);
    if (!next && !routing.router.requeue(ticket(), outcome, now)) return false;
    routing.events.moved({.replica = grant().replica, .route = state_.account.route, .outcome = outcome}, now);
    state_.grant = next.value_or(grant());
    state_.backend = next ? routing.backends[next->replica] : nullptr;
    return true;
  });
  if (moved) pool().health.log_ejection(*left);
  return moved;
}

void Lease::note_handover() {
  pool().scheduler.change([this](Routing& routing, Time now) { routing.router.note_handover(ticket(), now); });
}

void Lease::note_resuming() {
  pool().scheduler.change([this](Routing& routing, Time) { routing.router.note_resuming(ticket()); });
}

bool Lease::could_move() const {
  return pool().scheduler.change(
      [this](Routing& routing, Time now) { return routing.router.could_move(ticket(), now); });
}

std::shared_ptr<const Backend> Lease::pull_source() const {
  const auto source = grant().pulls_from;
  return source ? pool().scheduler.read([&](const Routing& routing, Time) { return routing.backends[*source]; })
                : nullptr;
}

bool Lease::give_up_if_hung() {
  const bool gives_up = pool().scheduler.change(
      [this](Routing& routing, Time now) { return routing.router.give_up_if_hung(ticket(), now); });
  if (gives_up) pool().health.log_ejection(*backend());
  return gives_up;
}

void Lease::finish(Outcome outcome, const Usage& usage) {
  if (!std::exchange(open_, false)) return;
  end_attempt(outcome);
  if (waiting()) return leave_queue(outcome);
  pool().scheduler.change([&](Routing& routing, Time now) {
    routing.router.finish(ticket(), outcome, usage, now);
    routing.events.ended(
        {.ticket = ticket(), .account = state_.account, .outcome = outcome, .usage = usage, .replica = grant().replica},
        state_.request_id, now);
    state_.accounts_are_due = routing.events.is_due();
  });
  if (core::is_failure(outcome)) pool().health.log_ejection(*backend());
}

void Lease::settle_accounts() {
  if (std::exchange(state_.accounts_are_due, false)) pool().accounts.catch_up();
}

void Lease::end_attempt(Outcome outcome) {
  if (std::exchange(state_.wanted_prefix, {})) pool().warming.settle(ticket(), outcome == Outcome::served);
  if (outcome == Outcome::unreachable && !waiting()) pool().health.warn_unreachable(*backend());
}

// A grant that came too late for its waiter goes straight to the next one.
void Lease::leave_queue(Outcome outcome) {
  pool().scheduler.change([&](Routing& routing, Time now) {
    const auto waiter = routing.waiters.find(ticket());
    const bool granted = waiter != routing.waiters.end() && waiter->second.admission.grant;
    routing.router.finish(ticket(), granted ? Outcome::cancelled : outcome, {}, now);
    routing.events.ended({.ticket = ticket(), .account = state_.account}, state_.request_id, now);
    routing.waiters.erase(ticket());
  });
}

}  // namespace warmroute::pool
