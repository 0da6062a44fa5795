#include "config/replicas.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/version.hpp"

namespace warmroute::config {
namespace {

// The ports that one backend's ranks take, counting up from the first.
struct PortRun {
  std::string host;
  std::uint32_t first = 0;  // 0 for none
  std::uint32_t count = 1;

  [[nodiscard]] std::string endpoint(std::uint32_t rank) const {
    if (first == 0) return "";
    return "tcp://" + to_string(HostPort{.host = host, .port = static_cast<std::uint16_t>(first + rank)});
  }

  [[nodiscard]] bool overlaps(const PortRun& other) const {
    return first != 0 && other.first != 0 && first < other.first + other.count && other.first < first + count &&
           host == other.host;
  }
};

struct FeedPorts {
  PortRun events;
  PortRun replay;
};

FeedPorts feed_ports(const Pool& pool, const Backend& backend) {
  const std::uint32_t ranks = backend.ranks != 0 ? backend.ranks : pool.ranks;
  const auto own_or = [ranks](const HostPort& own, const std::string& host, std::uint32_t port) {
    return PortRun{.host = own.port != 0 ? own.host : host, .first = own.port != 0 ? own.port : port, .count = ranks};
  };
  const PortRun events = own_or(backend.kv_events, backend.url.address.host, pool.kv_events_port);
  return {.events = events, .replay = own_or(backend.kv_events_replay, events.host, pool.kv_events_replay_port)};
}

Result<> check_own_ports(const FeedPorts& ports) {
  const auto& [events, replay] = ports;
  if (events.first == 0) return Error{"a replay socket needs a feed; give kv_events, or the pool's kv_events_port"};
  if (!built_in().zeromq) {
    return Error{"this warmroute was built without ZeroMQ; drop kv_events, or build with -DWARMROUTE_ZEROMQ=ON"};
  }
  if (std::max(events.first, replay.first) + events.count - 1 > std::numeric_limits<std::uint16_t>::max()) {
    return Error{"each rank adds its number to the ports of KV events, which takes them past 65535; choose lower ones"};
  }
  if (events.overlaps(replay)) {
    return Error{fmt::format("the ports of KV events and of their replay must be at least {} apart, one for each rank",
                             events.count)};
  }
  return {};
}

bool share_a_port(const FeedPorts& a, const FeedPorts& b) {
  return a.events.overlaps(b.events) || a.events.overlaps(b.replay) || a.replay.overlaps(b.events) ||
         a.replay.overlaps(b.replay);
}

}  // namespace

std::vector<Replica> replicas_of(const Pool& pool, const Backend& backend) {
  const auto [events, replay] = feed_ports(pool, backend);
  std::vector<Replica> replicas;
  for (std::uint32_t rank = 0; rank < events.count; ++rank) {
    replicas.push_back(
        {.name = backend.name, .kv_events = events.endpoint(rank), .kv_events_replay = replay.endpoint(rank)});
    if (events.count == 1) break;
    replicas.back().name += fmt::format("-rank{}", rank);
    replicas.back().rank = rank;
  }
  return replicas;
}

Result<> check_feeds(const Pool& pool, const Backend& backend, const std::vector<Pool>& pools) {
  const FeedPorts ports = feed_ports(pool, backend);
  if (ports.events.first == 0 && ports.replay.first == 0) return {};
  if (auto own = check_own_ports(ports); !own) return own;
  for (const Pool& other_pool : pools) {
    for (const Backend& other : other_pool.backends) {
      if (other.url == backend.url || !share_a_port(ports, feed_ports(other_pool, other))) continue;
      return Error{
          fmt::format("{} has the same port for KV events; give each engine its own kv_events and "
                      "kv_events_replay",
                      other.name)};
    }
  }
  return {};
}

}  // namespace warmroute::config
