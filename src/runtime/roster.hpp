#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/runtime.hpp"

namespace warmroute::runtime {

// Which replicas there are: those of the settings, as changed by hand since. Any thread may call it.
class Roster {
 public:
  // The watches hold `first_look` until they have looked once.
  using StartWatches = std::function<void(const std::shared_ptr<Pool>&, const std::shared_ptr<const Backend>&,
                                          const std::shared_ptr<void>& first_look)>;

  Roster(Runtime& runtime, StartWatches start_watches);

  void watch_newcomers(const std::shared_ptr<void>& first_look);
  // Replicas that the settings have dropped serve on until let_go(), so that their successors can be probed first.
  void reload(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log);
  void let_go();

  // An empty `pool` is the only one, and an empty name is generated. Returns the name, or that of the first rank.
  Result<std::string> add(const std::string& pool, config::Backend backend);
  // A rank takes the other ranks of its engine with it.
  Result<> remove(const std::string& name);

 private:
  void change_pools(std::vector<config::Pool> pools);

  Runtime& runtime_;
  StartWatches start_watches_;
  std::mutex mutex_;
  std::vector<config::Pool> declared_;
};

}  // namespace warmroute::runtime
