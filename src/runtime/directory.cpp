#include "runtime/directory.hpp"

#include <algorithm>

#include "runtime/pool.hpp"

namespace warmroute::runtime {

void Directory::add(std::shared_ptr<Pool> pool, const std::vector<wire::ModelEntry>& models) {
  const auto serve = [&](const std::string& name) {
    auto& pools = by_name_[name];
    if (pools.empty() || pools.back() != pool.get()) pools.push_back(pool.get());
  };
  for (const auto& model : models) {
    if (!by_name_.contains(model.id)) models_.push_back(model);
    serve(model.id);
    std::ranges::for_each(model.aliases, serve);
  }
  if (models.empty()) unlisted_pools_.push_back(pool.get());
  pools_.push_back(std::move(pool));
}

Pool* Directory::pool_for(std::string_view model) const {
  auto found = by_name_.find(model);
  if (found == by_name_.end()) {
    // A pool that has listed nothing, because it is down or keeps its list to itself, may serve any name.
    if (!unlisted_pools_.empty()) return unlisted_pools_.size() == 1 ? unlisted_pools_.front() : nullptr;
    if (models_.size() != 1) return nullptr;
    found = by_name_.find(models_.front().id);
  }
  const auto& pools = found->second;
  if (pools.size() == 1) return pools.front();
  const auto usable = std::ranges::find_if(pools, [&](const Pool* pool) { return pool->any_usable(model); });
  return usable == pools.end() ? pools.front() : *usable;
}

Pool* Directory::any_pool() const {
  if (pools_.size() <= 1) return pools_.empty() ? nullptr : pools_.front().get();
  const auto usable = std::ranges::find_if(pools_, [](const auto& pool) { return pool->any_usable(); });
  return (usable == pools_.end() ? pools_.front() : *usable).get();
}

}  // namespace warmroute::runtime
