#include "lab/emulator/fleet.hpp"

#include <fmt/format.h>

#include <limits>
#include <optional>
#include <utility>

#include "lab/emulator/replica.hpp"
#include "net/loop.hpp"

namespace warmroute::emulator {
namespace {

HostPort address_of(std::uint32_t replica, HostPort first) {
  if (first.port != 0) first.port = static_cast<std::uint16_t>(first.port + replica);
  return first;
}

Result<std::shared_ptr<Publisher>> publisher_of(std::uint32_t replica, const Settings& settings) {
  if (!settings.kv_events) return std::shared_ptr<Publisher>();
  std::optional<HostPort> replay;
  if (settings.kv_replay) replay = address_of(replica, *settings.kv_replay);
  return Publisher::open(address_of(replica, *settings.kv_events), replay);
}

}  // namespace

Fleet::Fleet() : loop_(std::make_unique<net::Loop>("emulator")) {}
Fleet::Fleet(Fleet&&) noexcept = default;
Fleet::~Fleet() = default;

Result<Fleet> Fleet::start(const Settings& settings, const HostPort& first, std::uint32_t replicas) {
  for (const auto& start : {std::optional(first), settings.kv_events, settings.kv_replay}) {
    if (start && std::uint64_t{start->port} + replicas - 1 > std::numeric_limits<std::uint16_t>::max()) {
      return Error{fmt::format("{} ports from {} on would pass 65535; start from a lower one", replicas, start->port)};
    }
  }
  Fleet fleet;
  for (std::uint32_t replica = 0; replica < replicas; ++replica) {
    auto listener = net::listen(address_of(replica, first));
    if (!listener) return listener.error();
    auto publisher = publisher_of(replica, settings);
    if (!publisher) return publisher.error();
    fleet.urls_.push_back({.address = listener->address});
    if (*publisher) fleet.feeds_.push_back((*publisher)->describe());
    fleet.loop_->spawn(serve_replica(std::move(*listener), settings, std::move(*publisher)));
  }
  return fleet;
}

}  // namespace warmroute::emulator
