#include "core/failover/attempts.hpp"

#include "core/failover/judgement.hpp"

namespace warmroute::core {

Next after(Outcome outcome, Progress progress) {
  const bool is_unfinished = did_no_work(outcome) || (outcome == Outcome::cancelled && progress.was_called_off);
  if (!is_unfinished || !progress.can_go_on) return Next::conclude;
  // A request that has reached no replica is not being repeated, and its client can have only our own comments.
  if (outcome == Outcome::unreachable) return Next::move_on;
  return progress.is_repeatable && (!progress.client_has_bytes || progress.can_resume) ? Next::move_on : Next::conclude;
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
