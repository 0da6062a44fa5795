#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "pool/scheduler.hpp"
#include "pool/warnings.hpp"

namespace warmroute::pool {

// What each replica can do in a split request, from its setting and from what its engine says. Any thread may call it.
class Roles {
 public:
  Roles(Scheduler& scheduler, Warnings& warnings) : scheduler_(scheduler), warnings_(warnings) {}

  void observe(const Backend& backend, const EngineReport& report);
  // It has served a prefill, and left nothing for another replica to fetch.
  void note_no_connector(const Backend& backend);

  // Whether any replica has a role.
  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }

 private:
  struct Record {
    std::optional<double> started_at;
    Time rests_until;
  };

  Scheduler& scheduler_;
  Warnings& warnings_;
  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::map<core::ReplicaId, Record> records_;  // of those with a role
};

}  // namespace warmroute::pool
