#pragma once

#include <memory>
#include <string>

#include "base/kv_event.hpp"

namespace warmroute::watch {

// Follows one replica's KV events over ZeroMQ, through gaps, restarts and reconnects. One thread serves all
// subscriptions and calls their sinks. A feed that is joined late begins with no call of lost().
class KvSubscription {
 public:
  // Endpoints are tcp://HOST:PORT. That of the replay socket may be empty.
  KvSubscription(std::string endpoint, std::string replay_endpoint, std::shared_ptr<KvEventSink> sink);
  // Waits for a call of the sink that is under way, and none follows. So hold no lock that any sink takes.
  ~KvSubscription();
  KvSubscription(const KvSubscription&) = delete;
  KvSubscription& operator=(const KvSubscription&) = delete;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace warmroute::watch
