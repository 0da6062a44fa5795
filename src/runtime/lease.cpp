#include "runtime/lease.hpp"

#include <utility>

#include "runtime/pool.hpp"

namespace warmroute::runtime {

Lease::Lease(std::shared_ptr<Pool> pool, core::Ticket ticket, std::string_view route, core::Grant grant,
             std::shared_ptr<const Backend> backend)
    : pool_(std::move(pool)), ticket_(ticket), route_(route), grant_(grant), backend_(std::move(backend)) {}

Lease::Lease(Lease&& other) noexcept
    : pool_(std::move(other.pool_)),
      ticket_(other.ticket_),
      route_(other.route_),
      grant_(other.grant_),
      backend_(std::move(other.backend_)),
      open_(std::exchange(other.open_, false)) {}

Lease::~Lease() { finish(core::Outcome::cancelled, {}); }

void Lease::first_token() { pool_->first_token(*this); }

bool Lease::retry(core::Outcome outcome) { return pool_->retry(*this, outcome); }

void Lease::finish(core::Outcome outcome, const Usage& usage) {
  if (std::exchange(open_, false)) pool_->finish(*this, outcome, usage);
}

}  // namespace warmroute::runtime
