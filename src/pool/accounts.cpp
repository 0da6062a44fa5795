#include "pool/accounts.hpp"

namespace warmroute::pool {

void Accounts::read_events() {
  scheduler_.change([this](Routing& routing, Time) { routing.events.take(batch_); });
  read_batch();
}

void Accounts::read_batch() {
  constexpr std::size_t kept_items_max = 65'536;
  const auto changes = insight_.read(batch_);
  batch_.clear();
  if (batch_.blocks.capacity() + (16 * batch_.events.capacity()) > kept_items_max) batch_ = {};
  for (const observe::ReplicaWarning& change : changes) {
    const auto backend = scheduler_.read([&](const Routing& routing, Time) {
      const auto id = routing.router.fleet().find(change.replica);
      return id ? routing.backends[*id] : nullptr;
    });
    if (backend) warnings_.set(*backend, std::string(change.warning.code), std::string(change.warning.message));
  }
}

}  // namespace warmroute::pool
