#pragma once

#include <optional>
#include <vector>

#include "pool/pool.hpp"

// What a pool tells other gateways, and hears of them.
namespace warmroute::pool {

// Again whenever the gateways change. Returns how many events it has had to drop so far.
inline std::uint64_t share_with(Pool& pool, core::GatewayId self, const std::vector<core::GatewayId>& serving,
                                const std::vector<core::GatewayId>& leaving) {
  return pool.scheduler.change([&](Routing& routing, Time now) {
    core::Sharing& sharing = routing.router.sharing();
    sharing.start(self, now);
    sharing.set_gateways(serving, leaving, now);
    routing.router.admit_waiting(now);
    return sharing.lost_events();
  });
}

inline void stop_sharing(Pool& pool) {
  pool.scheduler.change([](Routing& routing, Time now) { routing.router.sharing().stop(now); });
  admit_waiting(pool);
}

inline std::optional<core::PeerUpdate> take_update(Pool& pool) {
  return pool.scheduler.change([](Routing& routing, Time) { return routing.router.sharing().take_update(); });
}

// Returns the key of a replica that the update names and this pool lacks, if there is one.
inline std::optional<Hash> hear(Pool& pool, const core::PeerUpdate& update) {
  const auto unknown_replica = pool.scheduler.change([&](Routing& routing, Time now) {
    routing.router.hear(update, now);
    return routing.router.sharing().take_unknown_replica();
  });
  pool.accounts.catch_up();
  return unknown_replica;
}

}  // namespace warmroute::pool
