#include "lab/sim/gateways.hpp"

#include <algorithm>
#include <numeric>

namespace warmroute::sim {

Gateways::Gateways(const GatewayShape& shape, const MakePolicy& make_policy, const core::RouterLimits& limits)
    : sharing_(shape.sharing && shape.count > 1), delay_(shape.delay) {
  for (std::uint32_t gateway = 0; gateway < shape.count; ++gateway) {
    routers_.emplace_back(make_policy(gateway), limits);
    if (sharing_) routers_.back().sharing().start(gateway, {});
  }
}

void Gateways::meet(Time now) {
  if (!sharing_) return;
  std::vector<core::GatewayId> all(routers_.size());
  std::iota(all.begin(), all.end(), 0);
  for (core::Router& router : routers_) router.sharing().set_gateways(all, {}, now);
}

Time Gateways::next_exchange(Time now) const {
  if (!sharing_) return never;
  const auto has_update = [](const core::Router& router) { return router.sharing().has_update(); };
  const Time batch = std::ranges::any_of(routers_, has_update) ? std::max(now, next_batch_) : never;
  return under_way_.empty() ? batch : std::min(batch, under_way_.front().first);
}

void Gateways::exchange(Time now) {
  if (now >= next_batch_) {
    next_batch_ = now + core::PeerUpdate::interval;
    for (core::Router& router : routers_) {
      while (auto update = router.sharing().take_update()) under_way_.emplace_back(now + delay_, std::move(*update));
    }
  }
  for (; !under_way_.empty() && under_way_.front().first <= now; under_way_.pop_front()) {
    for (core::Router& router : routers_) router.hear(under_way_.front().second, now);
  }
}

}  // namespace warmroute::sim
