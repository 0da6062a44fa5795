#pragma once

#include <map>
#include <memory>
#include <string>

#include "net/loop.hpp"
#include "runtime/roster.hpp"
#include "watch/replica_watch.hpp"

namespace warmroute::watch {

class Source;

// Follows the Kubernetes Services and DNS names of the pools, on a thread of its own, and tells the roster.
class Discovery {
 public:
  Discovery(const runtime::Runtime& runtime, runtime::Roster& roster) : runtime_(runtime), roster_(roster) {}

  // Starts and stops sources to match the settings. New ones hold `first_look` until they have answered or failed.
  void follow_settings(const FirstLook& first_look);

 private:
  void follow(const runtime::Snapshot& snapshot, const FirstLook& first_look);

  const runtime::Runtime& runtime_;
  runtime::Roster& roster_;
  std::map<std::string, std::shared_ptr<Source>> sources_;  // by pool; only the loop uses it
  net::Loop loop_{"discovery"};
};

}  // namespace warmroute::watch
