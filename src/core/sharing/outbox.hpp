#pragma once

#include <deque>

#include "core/sharing/peer_update.hpp"

namespace warmroute::core {

// Events that other gateways have yet to hear. When it is full, the oldest are lost.
class Outbox {
 public:
  static constexpr std::size_t bytes_max = std::size_t{16} << 20U;

  void add(PeerUpdate::Event event);
  // The oldest events, few enough to be applied under a pool's lock.
  PeerUpdate take(GatewayId gateway);

  [[nodiscard]] bool empty() const { return events_.empty(); }
  [[nodiscard]] std::uint64_t lost_events() const { return lost_events_; }

 private:
  PeerUpdate::Event pop();

  std::deque<PeerUpdate::Event> events_;
  std::size_t bytes_ = 0;
  std::uint64_t sequence_ = 0;
  std::uint64_t lost_events_ = 0;
};

}  // namespace warmroute::core
