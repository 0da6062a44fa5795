#pragma once

#include <deque>
#include <string>

#include "config/shared_state.hpp"
#include "watch/sharing/redis.hpp"

namespace warmroute::watch {

// Connects to the server that has a group's keys. In a cluster they all share one slot, so that is one node, which a
// fail-over or a move of the slot may change.
class RedisFinder {
 public:
  explicit RedisFinder(config::SharedState settings);

  // After a failure, the next call begins at another node, if it knows of one.
  Result<Redis> connect();
  // What the group's keys begin with. Known once a call has succeeded.
  [[nodiscard]] std::string prefix() const;

 private:
  Result<Redis> log_in(const HostPort& address);
  Result<Redis> follow_from(HostPort address);
  void learn_nodes(Redis& redis, const HostPort& asked);

  config::SharedState settings_;
  net::TlsContext tls_{net::TlsRole::client};
  bool is_cluster_ = false;
  std::deque<HostPort> nodes_;  // the next to try first
};

}  // namespace warmroute::watch
