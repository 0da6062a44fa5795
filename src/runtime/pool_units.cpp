// A Pool's tenants and model units.

#include <fmt/core.h>

#include <algorithm>

#include "runtime/pool.hpp"

namespace warmroute::runtime {

// The caller holds the lock.
std::vector<core::Share> Pool::shares_of(const std::vector<config::Tenant>& tenants) const {
  const core::Fleet& fleet = router_.fleet();
  std::vector<core::Share> shares;
  for (const config::Tenant& tenant : tenants) {
    const auto may_use = [&](const std::string& model) { return config::may_use(&tenant, model); };
    const auto serves_it = [&](const Member& member) {
      const auto& models = fleet[member.backend->id].names;
      return !is_removed(member) && (models.empty() || std::ranges::any_of(models, may_use));
    };
    shares.push_back({.tenant = tenant.id(),
                      .units = tenant.model_units,
                      .batch = tenant.service_class == config::TenantClass::batch,
                      .sold = std::ranges::any_of(members_, serves_it)});
  }
  return shares;
}

void Pool::admit_waiting() {
  const std::scoped_lock lock(mutex_);
  router_.admit_waiting(Clock::now());
  wake_waiters();
}

core::TenantUse Pool::use_of(Hash tenant) const {
  const std::scoped_lock lock(mutex_);
  return router_.units().use_of(tenant, Clock::now());
}

void Pool::add_units(PoolStatus& status, Time now) const {
  status.units = router_.units().totals(router_.fleet(), now);
  const double capacity = status.units.capacity.value_or(0);
  if (capacity == 0 || status.units.sold <= capacity) return;
  status.warnings["oversold"] = fmt::format(
      "its tenants hold {:.0f} model units, and its usable replicas are measured at {:.0f}, so when all are busy each "
      "gets {:.0f}% of its units; add replicas or lower model_units",
      status.units.sold, capacity, 100 * capacity / status.units.sold);
}

}  // namespace warmroute::runtime
