#include "core/sharing/outbox.hpp"

namespace warmroute::core {
namespace {

constexpr std::size_t update_events_max = 64;
constexpr std::size_t update_bytes_max = std::size_t{256} << 10U;

std::size_t bytes_of(const PeerUpdate::Event& event) {
  const auto* placed = std::get_if<PeerUpdate::Placed>(&event.what);
  return sizeof event + (placed == nullptr ? 0 : placed->prompt.blocks.size() * sizeof(Block));
}

}  // namespace

void Outbox::add(PeerUpdate::Event event) {
  bytes_ += bytes_of(event);
  events_.push_back(std::move(event));
  while (bytes_ > bytes_max) {
    pop();
    ++lost_events_;
    ++sequence_;
  }
}

PeerUpdate Outbox::take(GatewayId gateway) {
  PeerUpdate update{.gateway = gateway, .sequence = ++sequence_};
  const std::size_t bytes_before = bytes_;
  while (!empty() && update.events.size() < update_events_max && bytes_before - bytes_ < update_bytes_max) {
    update.events.push_back(pop());
  }
  update.more = !empty();
  return update;
}

PeerUpdate::Event Outbox::pop() {
  PeerUpdate::Event event = std::move(events_.front());
  events_.pop_front();
  bytes_ -= bytes_of(event);
  return event;
}

}  // namespace warmroute::core
