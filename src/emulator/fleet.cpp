#include "emulator/fleet.hpp"

#include <fmt/format.h>

#include <limits>
#include <utility>

#include "emulator/replica.hpp"
#include "net/loop.hpp"

namespace warmroute::emulator {

Fleet::Fleet() : loop_(std::make_unique<net::Loop>("emulator")) {}
Fleet::Fleet(Fleet&&) noexcept = default;
Fleet::~Fleet() = default;

Result<Fleet> Fleet::start(const Settings& settings, const HostPort& first, std::uint32_t replicas) {
  if (std::uint64_t{first.port} + replicas - 1 > std::numeric_limits<std::uint16_t>::max()) {
    return Error{fmt::format("{} ports from {} on would pass 65535; start from a lower one", replicas, first.port)};
  }
  Fleet fleet;
  for (HostPort address = first; fleet.urls_.size() < replicas;) {
    auto listener = net::listen(address);
    if (!listener) return listener.error();
    fleet.urls_.push_back({.address = listener->address});
    fleet.loop_->spawn(serve_replica(std::move(*listener), settings));
    if (address.port != 0) ++address.port;
  }
  return fleet;
}

}  // namespace warmroute::emulator
