#include "watch/sharing/redis_finder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace warmroute::watch {
namespace {

constexpr int store_version = 1;
constexpr int redirections_max = 4;
constexpr std::size_t known_nodes_max = 32;

// A node that does not know its own host names none, and means the one at which it was asked.
HostPort node_at(std::string_view host, std::string_view port, const HostPort& asked) {
  HostPort node{.host = host.empty() || host == "?" ? asked.host : std::string(host)};
  std::from_chars(port.begin(), port.end(), node.port);
  return node;
}

// Of "MOVED SLOT HOST:PORT".
HostPort moved_to(std::string_view refusal, const HostPort& asked) {
  const auto address = refusal.substr(refusal.rfind(' ') + 1);
  const auto colon = address.rfind(':');
  return node_at(address.substr(0, colon), address.substr(colon + 1), asked);
}

}  // namespace

RedisFinder::RedisFinder(config::SharedState settings)
    : settings_(std::move(settings)), nodes_{settings_.redis.address} {}

std::string RedisFinder::prefix() const {
  return fmt::format("warmroute:{}:{}:", store_version, is_cluster_ ? "{" + settings_.name + "}" : settings_.name);
}

Result<Redis> RedisFinder::connect() {
  nodes_.push_back(nodes_.front());
  nodes_.pop_front();
  return follow_from(nodes_.back());
}

Result<Redis> RedisFinder::follow_from(HostPort address) {
  auto redis = log_in(address);
  for (int turn = 0; redis && turn < redirections_max; ++turn) {
    // Only a cluster refuses to read several keys at once.
    const Redis::Command probe{"XREAD", "STREAMS", prefix() + "placements", prefix() + "owners", prefix() + "news", "$",
                               "$",     "$"};
    const auto read = redis->send({&probe, 1});
    if (read && is_cluster_) learn_nodes(*redis, address);
    if (read) return redis;
    const std::string refusal = redis->refusal();
    if (!refusal.starts_with("CROSSSLOT") && !refusal.starts_with("MOVED ")) return read.error();
    if (!std::exchange(is_cluster_, true) || !refusal.starts_with("MOVED ")) {
      learn_nodes(*redis, address);
      continue;
    }
    address = moved_to(refusal, address);
    redis = log_in(address);
  }
  if (redis) return Error{"the cluster's nodes do not agree on who has the keys"};
  if (address == settings_.redis.address) return redis;
  return Error{fmt::format("its node {}: {}", to_string(address), redis.error().message)};
}

Result<Redis> RedisFinder::log_in(const HostPort& address) {
  const config::RedisUrl& url = settings_.redis;
  if (url.secure) std::ignore = tls_.refresh(settings_.tls);  // after an error, what was read before stays in force
  auto redis = Redis::connect(address, url.secure ? &tls_ : nullptr, url.address.host);
  if (!redis) return redis;
  std::vector<Redis::Command> commands;
  if (const std::string& password = settings_.password.empty() ? url.password : settings_.password; !password.empty()) {
    commands.push_back(url.user.empty() ? Redis::Command{"AUTH", password}
                                        : Redis::Command{"AUTH", url.user, password});
  }
  if (url.database != 0) commands.push_back({"SELECT", std::to_string(url.database)});
  const auto replies = redis->send(commands);
  if (!replies) return replies.error();
  return redis;
}

// The node of the settings may be the one that fails. Where the command is forbidden, that node has to do.
void RedisFinder::learn_nodes(Redis& redis, const HostPort& asked) {
  const Redis::Command slots{"CLUSTER", "SLOTS"};
  const auto replies = redis.send({&slots, 1});
  if (!replies) return;
  std::deque<HostPort> nodes{settings_.redis.address};
  for (const Redis::Reply& range : replies->front().items) {
    for (std::size_t index = 2; index < range.items.size(); ++index) {
      const HostPort node = node_at(range[index][0].text, range[index][1].text, asked);
      if (nodes.size() < known_nodes_max && std::ranges::count(nodes, node) == 0) nodes.push_front(node);
    }
  }
  nodes_ = std::move(nodes);
}

}  // namespace warmroute::watch
