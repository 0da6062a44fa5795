#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_map>

#include "config/tenant.hpp"
#include "core/units/cap.hpp"

namespace warmroute::runtime {

// Every tenant's max_model_units, over all pools. Any thread may call it, also with a pool's lock held.
class TenantCaps final : public core::Charges {
 public:
  void configure(std::span<const config::Tenant> tenants);

  void charge(Hash tenant, double weighted_tokens, Time now) override;
  // Zero if a request may pass. Otherwise it counts as refused, and one may pass after this long.
  Duration check(Hash tenant, Time now);
  [[nodiscard]] std::uint64_t refusals(Hash tenant) const;

 private:
  struct Capped {
    core::Cap cap;
    std::uint64_t refusals = 0;
  };

  std::atomic<bool> any_ = false;
  mutable std::mutex mutex_;
  std::unordered_map<Hash, Capped> capped_;
};

}  // namespace warmroute::runtime
