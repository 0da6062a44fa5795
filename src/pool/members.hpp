#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "pool/scheduler.hpp"
#include "pool/warnings.hpp"

namespace warmroute::pool {

// An engine that discovery has found.
struct FoundBackend {
  std::string name;
  Url url;
  std::string pod_uid{};       // empty unless it is a pod
  bool takes_requests = true;  // if not, it drains, or does not join yet
  Role role = Role::both;

  bool operator==(const FoundBackend&) const = default;
};

// Which replicas a pool has. Any thread may call it.
class Members {
 public:
  struct Standing {
    std::shared_ptr<const Backend> backend;
    bool drained = false;  // by hand
    bool removed = false;
    std::uint32_t in_flight = 0;  // through this gateway
  };

  Members(Scheduler& scheduler, Warnings& warnings) : scheduler_(scheduler), warnings_(warnings) {}

  // One thread at a time. Replicas that the settings have dropped serve on until remove_dropped().
  void configure(const config::Pool& settings);
  // The same for the replicas that are discovered, which configure() leaves alone.
  void set_found(const config::Pool& settings, const std::vector<FoundBackend>& found);
  void remove_dropped();
  // Ends the watches of a pool that is no longer listed. The requests that it has, or has queued, are still served.
  void close();
  // False if the replica has been removed. One that its source has withdrawn drains either way.
  bool set_draining(const Backend& backend, bool draining);
  std::vector<std::shared_ptr<const Backend>> take_unwatched();

  [[nodiscard]] std::vector<std::shared_ptr<const Backend>> backends() const;
  // With those that have left and still have requests, unless that would show a name twice.
  [[nodiscard]] std::vector<std::shared_ptr<const Backend>> shown() const;
  // Once this is false, what is observed of the backend is ignored.
  [[nodiscard]] bool has(const Backend& backend) const;
  // It is drained or removed.
  [[nodiscard]] bool is_leaving(const Backend& backend) const;
  [[nodiscard]] bool has_key(Hash key) const;
  [[nodiscard]] std::optional<Standing> standing_of(Hash key) const;

 private:
  struct Member {
    std::shared_ptr<const Backend> backend{};
    Hash key = 0;
    bool is_leaving = false;  // no longer wanted
    bool is_removed = false;
    bool watched = false;
    bool drained = false;    // by hand
    bool withdrawn = false;  // its pod is terminating or not ready
  };

  struct Wanted {
    Backend backend;
    bool withdrawn = false;
  };

  void want(const config::Pool& settings, const config::Backend& engine, const FoundBackend* found,
            std::vector<Wanted>& wanted);
  void replace(std::vector<Wanted> wanted, bool discovered);
  core::ReplicaId add(const std::string& identity, Routing& routing);
  void install(Wanted wanted, core::ReplicaId id, Routing& routing);
  static void renew_membership(const Member& member, Routing& routing);

  Scheduler& scheduler_;
  Warnings& warnings_;
  TlsSettings tls_;  // only for configure() and set_found(), as is the next
  std::shared_ptr<net::TlsContext> tls_context_;
  mutable std::mutex mutex_;
  std::vector<Member> members_;  // by replica id
};

}  // namespace warmroute::pool
