#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "runtime/kept/records.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::runtime {

// Tenants' use by day, of every run of every gateway. A run writes only records of its own, and a report adds them up.
// Any thread may call it.
class UseBook {
 public:
  struct Total {
    core::TenantUse use;
    double gpu_seconds_saved = 0;
  };
  using Totals = std::map<std::pair<std::string, std::string>, Total>;  // by tenant and pool

  // `run` names this process among all that there have been.
  UseBook(const Runtime& runtime, Records& records, std::string run);

  // Enters what the pools have counted since the last call under today's date.
  void collect();
  // Between two days in UTC, both included, as YYYY-MM-DD.
  [[nodiscard]] Totals totals(const std::string& first_day, const std::string& last_day) const;

 private:
  void enter(pool::Pool& pool, const std::string& day);

  const Runtime& runtime_;
  Records& records_;
  const std::string run_;
  std::mutex mutex_;
  // These two also have what a reload has dropped, whose last requests still count.
  std::unordered_map<Hash, std::string> tenant_names_;
  std::set<std::shared_ptr<pool::Pool>> pools_;
};

}  // namespace warmroute::runtime
