#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/roster.hpp"
#include "watch/replica_watch.hpp"

namespace warmroute::watch {

// Where one pool's replicas come from, and the way back to that pool. It lives on the discovery thread.
class Source {
 public:
  struct Settings {
    Url dns;
    config::KubernetesService service;
    config::KubernetesApi api;

    bool operator==(const Settings&) const = default;
  };

  Source(Settings settings, std::shared_ptr<pool::Pool> pool, runtime::Roster& roster, FirstLook first_look);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  // For a replica that has no name of its own.
  [[nodiscard]] std::string name_for(const std::string& host) const { return pool_->name + "-" + host; }

  // The whole set, which replaces the last.
  void found(std::vector<pool::FoundBackend> backends);
  // The source has answered, but with nothing that can be used. The last set stays until the next found().
  void unusable(const std::string& cause);
  // It cannot be asked. The last set stays, and the warning until works().
  void failed(const std::string& cause);
  void works();
  // Drops the replicas that fail their probes, since their addresses may be given to anybody.
  void forget_stopped();

  // From now on, all of the above is ignored.
  void stop();
  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  void warn(const char* code, const std::string& cause);

  Settings settings_;
  std::shared_ptr<pool::Pool> pool_;
  runtime::Roster& roster_;
  FirstLook first_look_;
  std::optional<std::vector<pool::FoundBackend>> last_;
  bool failing_ = false;
  bool stopped_ = false;
};

// Both end soon after the source is stopped.
Task<> follow_dns(std::shared_ptr<Source> source, const runtime::Runtime& runtime);
Task<> follow_service(std::shared_ptr<Source> source);

}  // namespace warmroute::watch
