#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/hash.hpp"
#include "base/time.hpp"
#include "runtime/backend.hpp"

namespace warmroute::runtime {

// The requests under which replicas have failed of late, and which of those replicas then turned out to have stopped.
// A request is known by its identity. Any thread may call it.
class CrashSuspects {
 public:
  static constexpr std::size_t deaths_max = 2;
  static constexpr Duration memory = 10min;

  struct Failure {
    std::shared_ptr<const Backend> backend;
    Time at;
    bool died = false;
  };

  // Takes no lock, for the usual case that there are none.
  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }
  // Oldest first.
  [[nodiscard]] std::vector<Failure> failures_of(Hash request, Time now) const;
  // It has ended as many engines as it may.
  [[nodiscard]] bool is_barred(Hash request, Time now) const;

  void note_failure(Hash request, std::string_view request_id, Failure failure);
  // For while it is not yet known whether its last replica has stopped too.
  void bar_briefly(Hash request, Time now);
  void note_served(Hash request);
  // The replica has stopped, which counts against the requests that it has just failed.
  void note_death(const Backend& backend, Time now);
  void expire(Time now);

  // Empty if no request is barred.
  [[nodiscard]] std::string warning() const;

 private:
  struct Suspect {
    Hash request = 0;
    std::string request_id;
    std::vector<Failure> failures;
    Time barred_until;

    [[nodiscard]] std::size_t deaths() const;
    [[nodiscard]] std::string story() const;
  };
  using Suspects = std::list<Suspect>;

  void erase(Suspects::iterator suspect);
  static void convict_if_due(Suspect& suspect, Time now);

  std::atomic<bool> any_ = false;
  mutable std::mutex mutex_;
  Suspects suspects_;  // by their last failure, oldest first
  std::unordered_map<Hash, Suspects::iterator> by_request_;
};

}  // namespace warmroute::runtime
