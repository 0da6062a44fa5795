#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <unordered_map>

#include "config/settings.hpp"
#include "pool/health.hpp"
#include "pool/kv_events.hpp"
#include "pool/lease.hpp"
#include "pool/members.hpp"
#include "pool/models.hpp"
#include "pool/response_cache.hpp"
#include "pool/roles.hpp"
#include "pool/warming.hpp"

namespace warmroute::pool {

// Replicas that share a queue and an index. Each part guards its own state, so any thread may call any of them.
struct Pool : std::enable_shared_from_this<Pool> {
  Pool(const config::Pool& settings, std::shared_ptr<core::Charges> its_charges);

  // Whether its replicas may be told of each other.
  [[nodiscard]] bool transfers_kv() const { return roles.any() || pulls_prefixes.load(std::memory_order_relaxed); }

  // One thread at a time.
  void configure(const config::Pool& settings);
  void set_limits(const config::Settings& settings);

  const std::string name;
  const Time made_at = Clock::now();
  const std::shared_ptr<core::Charges> charges;

  Scheduler scheduler;
  Warnings warnings{name};
  Accounts accounts{scheduler, warnings};
  Members members{scheduler, warnings};
  Models models{scheduler};
  Health health{scheduler, accounts, warnings};
  Roles roles{scheduler, warnings};
  KvEvents kv_events{scheduler};
  Warming warming{scheduler, accounts};
  ResponseCache response_cache;

  std::atomic<std::uint32_t> hashed_head_bytes = 0;  // of a request's start, for the prefix-hash policy
  std::atomic<bool> asks_for_usage = false;
  std::atomic<bool> pulls_prefixes = false;
  std::atomic<bool> resumes_streams = false;
  Latest<config::Costs> costs;
  Finding has_had_unguarded_paths;  // spares most pools' requests a look at each backend's guards_only_some_paths
  Finding has_hidden_lists;         // a replica has wanted a key for its model list, and the pool had none
};

core::Forecast forecast(Pool& pool, const Fingerprint& prompt);
core::TenantUse use_of(const Pool& pool, Hash tenant);
std::unordered_map<Hash, core::TenantUse> take_new_use(Pool& pool);
// Gives out room that time alone has made. True if it should be called again within Router::look_interval.
bool admit_waiting(Pool& pool);
// Lets in the turns that wait for cache, which would be lost as the gateway stops.
void open_gate(Pool& pool);

// Before any request or report.
void import_index(Pool& pool, const core::SavedIndex& saved);
// Takes the routing lock for one small part at a time.
core::SavedIndex export_index(const Pool& pool);

}  // namespace warmroute::pool
