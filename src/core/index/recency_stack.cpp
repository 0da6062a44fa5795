#include "core/index/recency_stack.hpp"

#include <algorithm>
#include <ranges>

namespace warmroute::core {
namespace {

constexpr std::uint64_t layers_per_cache = 32;
constexpr std::size_t layers_max = 192;

std::uint64_t scale(std::uint64_t value, std::uint64_t numerator, std::uint64_t denominator) {
  return static_cast<std::uint64_t>(static_cast<double>(value) * static_cast<double>(numerator) /
                                    static_cast<double>(denominator));
}

}  // namespace

Stamp RecencyStack::push(std::uint64_t bytes, std::uint64_t cache_bytes, Time now) {
  if (layers_.empty() || layers_.back().bytes > std::min(cache_bytes, size_bytes_) / layers_per_cache) {
    if (layers_.size() == layers_max) merge_thinnest_pair();
    layers_.push_back({.base = top_});
  }
  top_ += bytes;
  size_bytes_ += bytes;
  Layer& layer = layers_.back();
  layer.top = top_;
  layer.bytes += bytes;
  layer.pushed_at = now;
  return top_;
}

void RecencyStack::remove(Stamp top, std::uint64_t bytes) {
  if (top <= bottom()) return;
  const auto layer = std::ranges::lower_bound(layers_, top, {}, &Layer::top);
  if (layer == layers_.end()) return;
  bytes = std::min(bytes, layer->bytes);
  layer->bytes -= bytes;
  size_bytes_ -= bytes;
  if (layer->bytes == 0) layers_.erase(layer);
}

void RecencyStack::trim(std::uint64_t depth_bytes) {
  auto kept = layers_.begin();
  for (; kept != layers_.end() && size_bytes_ - kept->bytes >= depth_bytes; ++kept) size_bytes_ -= kept->bytes;
  layers_.erase(layers_.begin(), kept);
}

void RecencyStack::clear() {
  layers_.clear();
  size_bytes_ = 0;
}

RecencyStack::Level RecencyStack::level_at(std::uint64_t depth_bytes) const {
  if (depth_bytes < size_bytes_) {
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); depth_bytes -= layer->bytes, ++layer) {
      if (depth_bytes >= layer->bytes) continue;
      return {.stamp = layer->top - scale(layer->top - layer->base, depth_bytes, layer->bytes),
              .pushed_at = layer->pushed_at};
    }
  }
  return {.stamp = bottom()};
}

std::uint64_t RecencyStack::depth_of(Stamp stamp) const {
  std::uint64_t depth = 0;
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); depth += layer->bytes, ++layer) {
    if (stamp <= layer->base) continue;
    return depth + scale(layer->bytes, layer->top - std::min(stamp, layer->top), layer->top - layer->base);
  }
  return depth;
}

void RecencyStack::merge_thinnest_pair() {
  auto thinnest = layers_.begin();
  for (auto layer = layers_.begin(); layer + 1 != layers_.end(); ++layer) {
    if (layer[0].bytes + layer[1].bytes < thinnest[0].bytes + thinnest[1].bytes) thinnest = layer;
  }
  thinnest[1].base = thinnest[0].base;
  thinnest[1].bytes += thinnest[0].bytes;
  layers_.erase(thinnest);
}

}  // namespace warmroute::core
