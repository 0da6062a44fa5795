#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pool/accounts.hpp"

namespace warmroute::pool {

// What probes and failed attempts tell of a pool's replicas, and which of them can be used. Any thread may call it.
class Health {
 public:
  Health(Scheduler& scheduler, Accounts& accounts, Warnings& warnings)
      : scheduler_(scheduler), accounts_(accounts), warnings_(warnings) {}

  void observe(const Backend& backend, core::Probe probe);
  void observe(const Backend& backend, const EngineReport& report);
  // `why` is empty for an engine that is awake.
  void observe_sleep(const Backend& backend, const std::string& why);
  // Before the Router is told of such an attempt.
  void warn_unreachable(const Backend& backend);
  // After anything that may have ejected the replica, or let it return.
  void log_ejection(const Backend& backend);

  [[nodiscard]] bool any_usable() const;
  [[nodiscard]] bool any_usable(std::string_view model) const;
  [[nodiscard]] std::vector<std::shared_ptr<const Backend>> usable_backends() const;
  // It has requests of ours, and has long shown no progress on any.
  [[nodiscard]] bool is_stalled(const Backend& backend) const;

 private:
  struct Logged {
    Hash replica = 0;
    std::uint32_t ejections = 0;
    bool owes_return = false;
  };

  Scheduler& scheduler_;
  Accounts& accounts_;
  Warnings& warnings_;
  std::vector<Logged> logged_;  // by replica id; only for the scheduler's steps
};

}  // namespace warmroute::pool
