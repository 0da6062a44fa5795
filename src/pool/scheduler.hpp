#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/router.hpp"
#include "observe/event_log.hpp"
#include "pool/backend.hpp"
#include "pool/listing.hpp"
#include "warming/warmer.hpp"

namespace warmroute::pool {

// All that the routing lock guards.
struct Routing {
  struct Waiter {
    std::function<void()> wake;
    core::Admission admission;
  };

  explicit Routing(const PolicySettings& settings);

  // Once this is false, what is observed of the backend is ignored.
  [[nodiscard]] bool has(const Backend& backend) const {
    return !closed && backends[backend.id].get() == &backend &&
           router.fleet()[backend.id].membership != core::Replica::Membership::removed;
  }
  void set_policy(const PolicySettings& settings);
  void wake_waiters();

  PolicySettings policy;
  core::Router router;
  observe::EventLog events;
  warming::Warmer warmer{router};
  std::vector<std::shared_ptr<const Backend>> backends;  // by replica id, as is the next
  std::vector<ReplicaListing> listings;
  std::map<core::Ticket, Waiter> waiters;
  bool closed = false;
};

// A pool's routing state behind its lock, with the real clock. Any thread may call it, with a step that is short and
// takes none of the pool's other locks.
class Scheduler {
 public:
  explicit Scheduler(const PolicySettings& policy) : routing_(policy) {}

  // Afterwards it wakes the waiting requests that the step has decided on.
  template <class Step>
  auto change(const Step& step) {
    const std::scoped_lock lock(mutex_);
    const WakeAtEnd wake(&routing_);
    return step(routing_, Clock::now());
  }

  // The same, unless the backend has left.
  template <class Step>
  void change(const Backend& backend, const Step& step) {
    change([&](Routing& routing, Time now) {
      if (routing.has(backend)) step(routing, now);
    });
  }

  template <class Step>
  auto read(const Step& step) const {
    const std::scoped_lock lock(mutex_);
    return step(routing_, Clock::now());
  }

 private:
  struct Wake {
    void operator()(Routing* routing) const { routing->wake_waiters(); }
  };
  using WakeAtEnd = std::unique_ptr<Routing, Wake>;

  mutable std::mutex mutex_;
  Routing routing_;
};

}  // namespace warmroute::pool
