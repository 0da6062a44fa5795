#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "config/tenant.hpp"
#include "runtime/directory.hpp"
#include "wire/error_body.hpp"

namespace warmroute::apis {

// The pools that a request must not reach for want of a key. For most requests there are none.
struct ClosedPools {
  using Choice = Result<pool::Pool*, wire::Problem>;

  [[nodiscard]] bool has(const pool::Pool* pool) const { return std::ranges::count(pools, pool) > 0; }

  // Whether only closed pools list the model.
  [[nodiscard]] bool hide(std::string_view model, const runtime::Directory& directory) const {
    const auto shows = [&](const auto& pool) { return !has(pool.get()) && directory.lists(*pool, model); };
    const auto hides = [&](const pool::Pool* pool) { return directory.lists(*pool, model); };
    return std::ranges::any_of(pools, hides) && std::ranges::none_of(directory.pools(), shows);
  }

  // For a request that is not about any model. A closed one if there is no other.
  [[nodiscard]] pool::Pool* any_open(const runtime::Directory& directory) const {
    pool::Pool* first = directory.any_pool();
    if (!has(first)) return first;
    const auto open = std::ranges::find_if(directory.pools(), [this](const auto& pool) { return !has(pool.get()); });
    return open == directory.pools().end() ? first : open->get();
  }

  // `choice` if it is open. Otherwise what `choose_except` gives without the closed pools, or the refusal.
  [[nodiscard]] Choice avoid(Choice choice, std::span<const pool::Pool* const> except,
                             const auto& choose_except) const {
    if (pools.empty() || (choice && !has(*choice))) return choice;
    if (!choice) return without_names(choice.error());
    auto passed = pools;
    passed.insert(passed.end(), except.begin(), except.end());
    const Choice other = choose_except(passed);
    return other && !has(*other) ? other : Choice(refusal);
  }

  // The gateway's errors about names list the closed pools' names too.
  [[nodiscard]] wire::Problem without_names(const wire::Problem& problem) const {
    if (pools.empty() || problem.status == 400 || problem.code.starts_with("stored_response")) return problem;
    if (problem.status != 503) return refusal;
    return {503, problem.code, "No replica is known to serve this request yet. Try again shortly."};
  }

  std::vector<const pool::Pool*> pools;
  wire::Problem refusal;
};

// Who asks.
struct Caller {
  [[nodiscard]] bool is_limited_to_models() const {
    return tenant != nullptr && !tenant->models.empty() && !has_model_by_alias;
  }

  const config::Tenant* tenant = nullptr;  // in the request's snapshot; null without tenants
  bool authenticated = false;              // by the gateway: as a tenant, by an access key or by a certificate
  bool has_model_by_alias = false;         // whose versions are open to whoever may use it
  ClosedPools closed;
  std::string address{};  // only where a log or a trace wants it
};

}  // namespace warmroute::apis
