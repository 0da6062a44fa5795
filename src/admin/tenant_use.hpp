#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/percent.hpp"
#include "runtime/kept/use_book.hpp"
#include "runtime/runtime.hpp"

// What each tenant has had of each pool, for the status, the metrics and the CSV.
namespace warmroute::admin {

struct PoolUse {
  std::string pool;
  core::TenantUse use;
  std::optional<double> hit_rate;
  double gpu_seconds_saved = 0;
  bool saving_is_known = false;
  std::optional<double> money_saved;
};

struct TenantReport {
  const config::Tenant* tenant = nullptr;  // of the snapshot
  std::uint64_t capped_requests = 0;
  std::vector<PoolUse> pools;
};

std::vector<TenantReport> tenant_reports(const runtime::Runtime& runtime, const runtime::Snapshot& snapshot);

// In UTC, both included.
struct Days {
  std::string first = "0000-01-01";
  std::string last = "9999-12-31";
};

Result<Days> days_in(const Query& query);

// One row for each tenant and pool, and for those that are gone if they had use in these days.
std::string tenants_csv(const runtime::Runtime& runtime, runtime::UseBook& book, const Days& days);

}  // namespace warmroute::admin
