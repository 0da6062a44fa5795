#include "runtime/lease.hpp"

#include <utility>

#include "runtime/pool.hpp"

namespace warmroute::runtime {

Lease::Lease(std::shared_ptr<Pool> pool, core::Ticket ticket, insight::Account account, core::Grant grant,
             std::shared_ptr<const Backend> backend)
    : pool_(std::move(pool)), ticket_(ticket), account_(account), grant_(grant), backend_(std::move(backend)) {}

Lease::Lease(Lease&& other) noexcept
    : pool_(std::move(other.pool_)),
      ticket_(other.ticket_),
      account_(other.account_),
      grant_(other.grant_),
      backend_(std::move(other.backend_)),
      attempt_sent_at_(other.attempt_sent_at_),
      open_(std::exchange(other.open_, false)) {}

Lease::~Lease() { finish(core::Outcome::cancelled, {}); }

void Lease::first_token() { pool_->first_token(*this); }

std::optional<core::Refusal> Lease::take_turn(std::function<void()> wake) {
  return pool_->take_turn(*this, std::move(wake));
}

bool Lease::retry(core::Outcome outcome) {
  settle_sample(outcome);
  const auto left = backend_;
  if (!pool_->retry(*this, outcome)) return false;
  pool_->log_ejection(*left);
  return true;
}

bool Lease::requeue(core::Outcome outcome) { return pool_->requeue(*this, outcome); }

bool Lease::give_up_if_hung() { return pool_->give_up_if_hung(*this); }

void Lease::finish(core::Outcome outcome, const Usage& usage) {
  if (!std::exchange(open_, false)) return;
  settle_sample(outcome);
  if (waiting()) {
    pool_->leave_queue(*this, outcome);
    return;
  }
  pool_->finish(*this, outcome, usage);
  if (core::is_failure(outcome)) pool_->log_ejection(*backend_);
}

void Lease::settle_sample(core::Outcome outcome) {
  if (std::exchange(account_.wanted_prefix, {})) pool_->warming().settle(ticket_, outcome == core::Outcome::served);
}

}  // namespace warmroute::runtime
