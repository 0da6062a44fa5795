#include "core/index/shadow_cache.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

// Ghosts let a capacity that is too small correct itself.
constexpr std::uint64_t remembered_capacities = 4;
constexpr std::uint64_t remembered_bytes_min = std::uint64_t{4} << 20U;
constexpr std::uint64_t hoped_extra_share = 4;  // a quarter more

}  // namespace

std::uint64_t ShadowCache::used_bytes() const {
  const auto stored = stale_up_to_ > stack_.bottom() ? stack_.depth_of(stale_up_to_) : stack_.size_bytes();
  return std::min(capacity_bytes_, pinned_bytes_ + stored);
}

std::optional<Time> ShadowCache::last_use_at(std::uint64_t depth_bytes) const {
  const auto level = stack_.level_at(depth_bytes - std::min(depth_bytes, pinned_bytes_));
  if (level.stamp <= std::max(stack_.bottom(), stale_up_to_)) return std::nullopt;
  return level.pushed_at;
}

void ShadowCache::settle() {
  stack_.trim(std::max(remembered_capacities * capacity_bytes_, remembered_bytes_min));
  const std::uint64_t room = capacity_bytes_ - std::min(capacity_bytes_, pinned_bytes_);
  const auto last_held = stack_.level_at(room);
  held_above_ = std::max(last_held.stamp, stale_up_to_);
  hoped_above_ = exact_ ? last_held.stamp : stack_.level_at(room + (capacity_bytes_ / hoped_extra_share)).stamp;
  oldest_use_ = last_held.pushed_at;
  used_share_ = static_cast<double>(used_bytes()) / static_cast<double>(std::max<std::uint64_t>(capacity_bytes_, 1));
}

void ShadowCache::resize(std::uint64_t capacity_bytes, bool exact) {
  exact_ = exact;
  capacity_bytes_ = capacity_bytes;
  settle();
}

void ShadowCache::mark_stale() {
  stale_up_to_ = stack_.top();
  settle();
}

void ShadowCache::mark_fresh() {
  stale_up_to_ = 0;
  settle();
}

void ShadowCache::forget() {
  stack_.clear();
  mark_fresh();
}

}  // namespace warmroute::core
