#include "core/failover/attempts.hpp"

#include "core/failover/judgement.hpp"

namespace warmroute::core {

Next after(Outcome outcome, Progress progress) {
  if (!did_no_work(outcome) || !progress.can_go_on) return Next::conclude;
  // A request that has reached no replica is not being repeated, and its client can have only our own comments.
  if (outcome == Outcome::unreachable) return Next::move_on;
  return progress.is_repeatable && !progress.client_has_bytes ? Next::move_on : Next::conclude;
}

Task<> run_attempts(Carrier& request) {
  for (;;) {
    if (request.must_wait()) {
      const bool may_go = co_await request.wait();
      if (!may_go) co_return;
    }
    const Outcome outcome = co_await request.attempt();
    bool has_moved = after(outcome, request.progress()) == Next::move_on;
    if (has_moved) has_moved = co_await request.move_on(outcome);
    if (!has_moved) co_return co_await request.conclude(outcome);
  }
}

}  // namespace warmroute::core
