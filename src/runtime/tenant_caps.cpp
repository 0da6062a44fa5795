#include "runtime/tenant_caps.hpp"

#include <utility>

namespace warmroute::runtime {

void TenantCaps::configure(std::span<const config::Tenant> tenants) {
  const std::scoped_lock lock(mutex_);
  auto known = std::exchange(capped_, {});
  for (const config::Tenant& tenant : tenants) {
    if (tenant.max_model_units <= 0) continue;
    Capped& capped = capped_[tenant.id()] = known[tenant.id()];
    capped.cap.set_units(tenant.max_model_units, Clock::now());
  }
  any_ = !capped_.empty();
}

void TenantCaps::charge(Hash tenant, double weighted_tokens, Time now) {
  if (!any_) return;
  const std::scoped_lock lock(mutex_);
  if (const auto found = capped_.find(tenant); found != capped_.end()) found->second.cap.charge(weighted_tokens, now);
}

Duration TenantCaps::check(Hash tenant, Time now) {
  const std::scoped_lock lock(mutex_);
  const auto found = capped_.find(tenant);
  if (found == capped_.end()) return {};
  const Duration wait = found->second.cap.wait(now);
  if (wait > Duration::zero()) ++found->second.refusals;
  return wait;
}

std::uint64_t TenantCaps::refusals(Hash tenant) const {
  const std::scoped_lock lock(mutex_);
  const auto found = capped_.find(tenant);
  return found == capped_.end() ? 0 : found->second.refusals;
}

}  // namespace warmroute::runtime
