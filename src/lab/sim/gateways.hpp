#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/router.hpp"

namespace warmroute::sim {

struct GatewayShape {
  std::uint32_t count = 1;
  bool sharing = true;
  Duration delay = 20ms;  // from the end of a batch until the others have it
};

// The simulated gateways' Routers, and the updates between them.
class Gateways {
 public:
  using MakePolicy = std::function<std::unique_ptr<core::Policy>(std::uint32_t gateway)>;

  Gateways(const GatewayShape& shape, const MakePolicy& make_policy, const core::RouterLimits& limits);

  core::Router& operator[](std::size_t gateway) { return routers_[gateway]; }
  [[nodiscard]] std::size_t size() const { return routers_.size(); }
  auto begin() { return routers_.begin(); }
  auto end() { return routers_.end(); }

  // What real gateways learn from Redis every second.
  void meet(Time now);
  // When exchange() has something to do.
  [[nodiscard]] Time next_exchange(Time now) const;
  void exchange(Time now);

 private:
  bool sharing_;
  Duration delay_;
  std::deque<core::Router> routers_;
  std::deque<std::pair<Time, core::PeerUpdate>> under_way_;  // by when it arrives
  Time next_batch_;
};

}  // namespace warmroute::sim
