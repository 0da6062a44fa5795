#include "runtime/kept/use_book.hpp"

#include <fmt/core.h>

#include <sstream>

namespace warmroute::runtime {
namespace {

constexpr std::chrono::days use_lifetime{400};

std::string today() {
  const std::chrono::year_month_day date(std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()));
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                     static_cast<unsigned>(date.day()));
}

// New figures go at the end.
std::string text_of(const UseBook::Total& total) {
  const core::TenantUse& use = total.use;
  return fmt::format("{} {} {} {} {} {} {} {}", use.requests, use.refused, use.prompt_tokens, use.cached_tokens,
                     use.output_tokens, use.replies_with_cached_count, use.weighted_tokens, total.gpu_seconds_saved);
}

void add_text(UseBook::Total& total, const std::string& text) {
  core::TenantUse use;
  double gpu_seconds_saved = 0;
  std::istringstream(text) >> use.requests >> use.refused >> use.prompt_tokens >> use.cached_tokens >>
      use.output_tokens >> use.replies_with_cached_count >> use.weighted_tokens >> gpu_seconds_saved;
  total.use.add(use);
  total.gpu_seconds_saved += gpu_seconds_saved;
}

}  // namespace

UseBook::UseBook(const Runtime& runtime, Records& records, std::string run)
    : runtime_(runtime), records_(records), run_(std::move(run)) {
  collect();
}

void UseBook::collect() {
  const std::scoped_lock lock(mutex_);
  const auto snapshot = runtime_.snapshot();
  for (const auto& tenant : snapshot->settings->tenants) tenant_names_.try_emplace(tenant.id(), tenant.name);
  pools_.insert(snapshot->directory.pools().begin(), snapshot->directory.pools().end());
  const std::string day = today();
  for (auto pool = pools_.begin(); pool != pools_.end();) {
    const bool is_over = pool->use_count() == 1;  // no request holds it
    enter(**pool, day);
    pool = is_over ? pools_.erase(pool) : std::next(pool);
  }
}

void UseBook::enter(pool::Pool& pool, const std::string& day) {
  for (const auto& [tenant, use] : pool::take_new_use(pool)) {
    const auto name = tenant_names_.find(tenant);
    if (name == tenant_names_.end()) continue;
    const std::string key = fmt::format("{}{}/{}/{}/{}", Records::use_prefix, day, name->second, pool.name, run_);
    Total total{.use = use, .gpu_seconds_saved = use.replica_seconds_saved * pool.costs.get()->gpus_per_replica};
    if (const auto before = records_.find(key)) add_text(total, before->value);
    records_.put(key, text_of(total), use_lifetime);
  }
}

UseBook::Totals UseBook::totals(const std::string& first_day, const std::string& last_day) const {
  Totals totals;
  const std::string prefix(Records::use_prefix);
  const auto add = [&](const Records::Held& held) {
    std::istringstream key(held.record.key.substr(prefix.size()));
    std::array<std::string, 3> parts;
    for (auto& part : parts) std::getline(key, part, '/');
    const auto& [day, tenant, pool] = parts;
    if (day <= last_day) add_text(totals[{tenant, pool}], held.record.value);
  };
  records_.for_each(prefix, add, prefix + first_day);
  return totals;
}

}  // namespace warmroute::runtime
