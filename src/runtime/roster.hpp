#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/runtime.hpp"

namespace warmroute::runtime {

// Which replicas there are: those of the settings, as changed by hand since, and those that discovery has found.
// Any thread may call it.
class Roster {
 public:
  // The watches hold `first_look` until they have looked once.
  using StartWatches =
      std::function<void(const std::shared_ptr<pool::Pool>&, const std::shared_ptr<const pool::Backend>&,
                         const std::shared_ptr<void>& first_look)>;

  Roster(Runtime& runtime, StartWatches start_watches);

  void watch_newcomers(const std::shared_ptr<void>& first_look);
  // Replicas that the settings have dropped serve on until remove_dropped(), so that their successors can be probed
  // first.
  void reload(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log);
  // Ends a start or a reload. Until then, what is found joins its pool, but is neither watched nor let go.
  void remove_dropped();

  // All that the pool's source lists now.
  Result<> set_found(const std::string& pool, std::vector<pool::FoundBackend> found);

  // An empty `pool` is the only one, and an empty name is generated. Returns the name, or that of the first rank.
  Result<std::string> add(const std::string& pool, config::Backend backend);
  // A rank takes the other ranks of its engine with it.
  Result<> remove(const std::string& name);
  // Even a pool's last. False if it is not there, or the settings file lists it.
  bool remove_undeclared(const Url& url);

 private:
  void change_pools(std::vector<config::Pool> pools);
  void apply_found(const config::Pool& pool, const Snapshot& snapshot);
  void apply_all_found();

  Runtime& runtime_;
  StartWatches start_watches_;
  std::mutex mutex_;
  std::vector<config::Pool> declared_;
  std::map<std::string, std::vector<pool::FoundBackend>> found_;  // by pool
  bool settling_ = true;                                          // until remove_dropped()
};

}  // namespace warmroute::runtime
