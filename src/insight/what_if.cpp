#include "insight/what_if.hpp"

#include <algorithm>

namespace warmroute::insight {
namespace {

constexpr core::ReplicaId pooled = 0;  // a replica's stand-in has its id plus one
// A shadow cache remembers four times its capacity, so prompts are known for eight times the fleet's.
constexpr std::uint64_t pooled_scale = 2;
constexpr std::size_t sampled_replicas_max = 8;
constexpr std::uint32_t prefix_bytes_min = 256;
constexpr double output_bytes_max = 1 << 22;

SharedPrefixes shared_prefixes(const Fingerprint& prompt, const core::Match& match) {
  SharedPrefixes found{};
  for (const core::Stretch& stretch : match.stretches) {
    const bool repeated = stretch.end_bytes == prompt.blocks.back().end_bytes;
    if ((stretch.branches < 2 && !repeated) || stretch.end_bytes < prefix_bytes_min) continue;
    const auto block = std::ranges::lower_bound(prompt.blocks, stretch.end_bytes, {}, &Block::end_bytes);
    if (block != prompt.blocks.end()) found.at(found[0].end_bytes == 0 ? 0 : 1) = *block;
  }
  return found;
}

}  // namespace

SharedPrefixes WhatIf::play(const Fingerprint& prompt, Outlook& outlook, Time now) {
  const auto replicas = router_.fleet().active();
  if (requests_++ % (1 + (replicas.size() / 4)) == 0) {
    fleet_bytes_ = 0;
    for (const core::ReplicaId id : replicas) fleet_bytes_ += router_.index().cache(id).capacity_bytes();
  }
  index_.reserve_replicas(router_.fleet().size() + 1);
  const core::Match& match = index_.match(prompt.blocks);
  const SharedPrefixes prefixes = shared_prefixes(prompt, match);
  read_pooled(prompt.size_bytes, outlook);
  fit(pooled, pooled_scale * fleet_bytes_);
  const auto drawn = draw_at_random(prompt, match, outlook, now);
  const std::array caches{pooled, drawn.value_or(pooled)};
  const auto output_bytes = static_cast<std::uint32_t>(std::min(output_bytes_, output_bytes_max));
  index_.store(prompt.blocks, std::span(caches).first(drawn ? 2 : 1), output_bytes, now);
  return prefixes;
}

void WhatIf::read_pooled(double prompt_bytes, Outlook& outlook) const {
  for (const auto& span : index_.footprint(pooled).spans) {
    const double bytes = span.end_bytes - span.start_bytes;
    outlook.seen = span.end_bytes / prompt_bytes;
    for (std::size_t scale = 0; scale < cache_scales.size(); ++scale) {
      const double room =
          (cache_scales.at(scale) * static_cast<double>(fleet_bytes_)) - static_cast<double>(span.depth_bytes);
      outlook.in_pooled_cache.at(scale) += std::clamp(room, 0.0, bytes) / prompt_bytes;
    }
  }
}

std::optional<core::ReplicaId> WhatIf::draw_at_random(const Fingerprint& prompt, const core::Match& match,
                                                      Outlook& outlook, Time now) {
  // Random routing passes over replicas that are down, unless all are.
  const auto serving = router_.fleet().serving(prompt);
  candidates_.assign(serving.begin(), serving.end());
  std::erase_if(candidates_, [&](core::ReplicaId id) { return !router_.fleet()[id].health.usable(now); });
  if (candidates_.empty()) candidates_.assign(serving.begin(), serving.end());
  const std::size_t sampled = std::min(candidates_.size(), sampled_replicas_max);
  const std::size_t drawn = random_.below(candidates_.size());
  if (drawn >= sampled) return std::nullopt;
  const core::ReplicaId replica = candidates_[drawn];
  const double weight = static_cast<double>(candidates_.size()) / static_cast<double>(sampled);
  outlook.under_random = weight * match.reach[replica + 1].held_bytes / prompt.size_bytes;
  fit(replica + 1, router_.index().cache(replica).capacity_bytes());
  return replica + 1;
}

void WhatIf::fit(core::ReplicaId cache, std::uint64_t capacity_bytes) {
  const std::uint64_t old_bytes = index_.cache(cache).capacity_bytes();
  // Every reply moves a capacity a little, and resizing is not free.
  if (std::max(old_bytes, capacity_bytes) - std::min(old_bytes, capacity_bytes) > capacity_bytes / 100)
    index_.cache(cache).resize(capacity_bytes, /*exact=*/true);
}

}  // namespace warmroute::insight
