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
#include "pool/backend.hpp"

namespace warmroute::runtime {

// The requests under which replicas have failed of late, and which of those replicas then turned out to have stopped.
// A request is known by its identity. Any thread may call it.
class CrashSuspects {
 public:
  static constexpr Duration memory = 10min;

  // One attempt of a request.
  struct Delivery {
    std::shared_ptr<const pool::Backend> backend;
    Hash model = 0;
    Time sent_at;
    Time ended_at;
    bool died = false;
    bool outlived = false;
  };

  struct Ruling {
    bool barred = false;
    bool must_wait = false;                           // two replicas may be dying of it
    std::shared_ptr<const pool::Backend> to_probe{};  // one of those, which nobody else is asking
  };

  // Takes no lock, for the usual case that there are none.
  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }
  // Whether the request may go to `next`.
  Ruling rule_on(Hash request, const pool::Backend& next, Time now);

  void note_failure(Hash request, std::string_view request_id, Delivery failure);
  // Clears the request for that model, and the replica of what it failed before.
  void note_served(Hash request, const Delivery& delivery);
  void note_alive(const pool::Backend& backend, Time asked_at);
  // The replica has stopped, which counts against the requests that it has just failed.
  void note_death(const pool::Backend& backend, Time now);
  void expire(Time now);

  // Empty if no request is barred.
  [[nodiscard]] std::string warning() const;

 private:
  struct Suspect {
    Hash request = 0;
    std::string request_id;
    std::vector<Delivery> failures;
    Time barred_until;
    std::size_t survivals = 0;  // of replicas that have failed it and lived

    [[nodiscard]] std::size_t deaths() const;
    [[nodiscard]] Duration inconsistency() const;
    [[nodiscard]] std::string story() const;
  };
  using Suspects = std::list<Suspect>;

  // What an engine has shown since it failed a request. The ranks of one server are one engine.
  struct Signs {
    Time failed_at;
    Time probed_at = Time::min();
    Time outlived = Time::min();  // it has most likely survived what it failed until then
    Time served = Time::min();    // it has served a request that was sent then
  };

  Signs* signs_of(const pool::Backend& backend);
  bool still_counts(const Delivery& failure, Time now);
  void erase(Suspects::iterator suspect);
  static void convict_if_due(Suspect& suspect, Time now);

  std::atomic<bool> any_ = false;
  mutable std::mutex mutex_;
  Suspects suspects_;  // by their last failure, oldest first
  std::unordered_map<Hash, Suspects::iterator> by_request_;
  std::unordered_map<std::string, Signs> signs_;  // by URL
  Time expired_at_;
};

}  // namespace warmroute::runtime
