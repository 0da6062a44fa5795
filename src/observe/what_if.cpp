#include "observe/what_if.hpp"

#include <algorithm>

namespace warmroute::observe {
namespace {

constexpr core::ReplicaId pooled = 0;  // a replica's stand-in has its id plus one
// A shadow cache remembers four times its capacity, so prompts are known for eight times the fleet's.
constexpr std::uint64_t pooled_scale = 2;
constexpr std::uint32_t prefix_bytes_min = 256;
constexpr double output_bytes_max = 1 << 22;

SharedPrefixes shared_prefixes(std::span<const Block> blocks, const core::Match& match) {
  SharedPrefixes found{};
  for (const core::Stretch& stretch : match.stretches) {
    const bool repeated = stretch.end_bytes == blocks.back().end_bytes;
    if ((stretch.branches < 2 && !repeated) || stretch.end_bytes < prefix_bytes_min) continue;
    const auto block = std::ranges::lower_bound(blocks, stretch.end_bytes, {}, &Block::end_bytes);
    if (block != blocks.end()) found.at(found[0].end_bytes == 0 ? 0 : 1) = *block;
  }
  return found;
}

}  // namespace

SharedPrefixes WhatIf::play(const Played& prompt, std::span<const Block> blocks, Outlook& outlook, Time now) {
  index_.reserve_replicas(prompt.replica_ids + 1);
  const core::Match& match = index_.match(blocks);
  const SharedPrefixes prefixes = shared_prefixes(blocks, match);
  read_pooled(prompt, outlook);
  fit(pooled, pooled_scale * prompt.fleet_bytes);
  const std::array caches{pooled, prompt.drawn + 1};
  const bool is_sampled = prompt.weight > 0;
  if (is_sampled) {
    outlook.under_random = prompt.weight * match.reach[caches[1]].held_bytes / prompt.size_bytes;
    fit(caches[1], prompt.drawn_bytes);
  }
  const auto output_bytes = static_cast<std::uint32_t>(std::min(output_bytes_, output_bytes_max));
  index_.store(blocks, std::span(caches).first(is_sampled ? 2 : 1), output_bytes, now);
  return prefixes;
}

void WhatIf::read_pooled(const Played& prompt, Outlook& outlook) const {
  const double prompt_bytes = prompt.size_bytes;
  for (const auto& span : index_.footprint(pooled).spans) {
    const double bytes = span.end_bytes - span.start_bytes;
    outlook.seen = span.end_bytes / prompt_bytes;
    for (std::size_t scale = 0; scale < cache_scales.size(); ++scale) {
      const double room =
          (cache_scales.at(scale) * static_cast<double>(prompt.fleet_bytes)) - static_cast<double>(span.depth_bytes);
      outlook.in_pooled_cache.at(scale) += std::clamp(room, 0.0, bytes) / prompt_bytes;
    }
  }
}

void WhatIf::fit(core::ReplicaId cache, std::uint64_t capacity_bytes) {
  const std::uint64_t old_bytes = index_.cache(cache).capacity_bytes();
  // Every reply moves a capacity a little, and resizing is not free.
  if (std::max(old_bytes, capacity_bytes) - std::min(old_bytes, capacity_bytes) > capacity_bytes / 100)
    index_.cache(cache).resize(capacity_bytes, /*exact=*/true);
}

}  // namespace warmroute::observe
