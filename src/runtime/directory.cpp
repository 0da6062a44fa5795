#include "runtime/directory.hpp"

#include <algorithm>

#include "runtime/pool.hpp"

namespace warmroute::runtime {

void Directory::add(std::shared_ptr<Pool> pool, const std::vector<wire::ModelEntry>& models, bool complete) {
  complete_ = complete_ && complete;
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

void Directory::add_own(const std::string& name) {
  if (models_.empty()) return;  // an empty list means that no replica has been heard from
  models_.push_back({.id = name, .json = wire::own_model_json(name)});
  ++own_count_;
}

std::span<Pool* const> Directory::pools_for(std::string_view model) const {
  if (const auto found = by_name_.find(model); found != by_name_.end()) return found->second;
  // A pool that has listed nothing, because it is down or keeps its list to itself, may serve any name.
  if (unlisted_pools_.size() == 1) return unlisted_pools_;
  if (unlisted_pools_.empty() && models_.size() - own_count_ == 1) return by_name_.at(models_.front().id);
  return {};
}

Pool* Directory::pool_for(std::string_view model, std::span<const Pool* const> except) const {
  const auto pools = pools_for(model);
  Pool* first = nullptr;
  for (Pool* pool : pools) {
    if (std::ranges::find(except, pool) != except.end()) continue;
    if (pools.size() == 1 || pool->any_usable(model)) return pool;
    if (first == nullptr) first = pool;
  }
  return first;
}

Pool* Directory::pool_named(std::string_view name) const {
  const auto found = std::ranges::find(pools_, name, &Pool::name);
  return found == pools_.end() ? nullptr : found->get();
}

bool Directory::lists(const Pool& pool, std::string_view model) const {
  const auto found = by_name_.find(model);
  return found != by_name_.end() && std::ranges::count(found->second, &pool) > 0;
}

bool Directory::lists_any(const Pool& pool) const { return std::ranges::count(unlisted_pools_, &pool) == 0; }

Pool* Directory::any_pool() const {
  if (pools_.size() <= 1) return pools_.empty() ? nullptr : pools_.front().get();
  const auto usable = std::ranges::find_if(pools_, [](const auto& pool) { return pool->any_usable(); });
  return (usable == pools_.end() ? pools_.front() : *usable).get();
}

}  // namespace warmroute::runtime
