#include "warming/static_parts.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>

namespace warmroute::warming {
namespace {

constexpr Duration review_interval = 1s;
constexpr Duration odds_memory = 5min;
constexpr Duration idle_max = 1h;
constexpr Duration ask_interval = 10s;
constexpr double late_share = 0.25;  // of a cache, from the bottom
// The rest of a cache is for running requests, and for new prefixes until their second use.
constexpr double kept_share_max = 0.75;
// Reuses to expect in one more stay in the cache, below which a refresh is not worth its request.
constexpr double reuses_min = 0.1;
// New texts arrive between reviews, so a review leaves room for them.
constexpr double reviewed_share = 0.9;

std::size_t memory_of(const Request& request) {
  const std::size_t blocks = request.prompt.blocks.size() + request.prefix.size();
  return std::max<std::size_t>(request.body.size(), request.prompt.size_bytes) + (blocks * sizeof(Block));
}

}  // namespace

std::optional<Block> StaticParts::last_fork(const Fingerprint& prompt, const core::Match& match) const {
  for (const core::Stretch& stretch : match.stretches | std::views::reverse) {
    if (stretch.end_bytes < prefix_bytes_min) break;
    const auto block = std::ranges::lower_bound(prompt.blocks, stretch.end_bytes, {}, &Block::end_bytes);
    if (block == prompt.blocks.end()) continue;
    const bool adds_branch = &stretch == &match.stretches.back() && block + 1 != prompt.blocks.end();
    if (stretch.branches + (adds_branch ? 1 : 0) > 1 || parts_.contains(block->hash)) return *block;
  }
  return std::nullopt;
}

std::optional<Block> StaticParts::note(const Fingerprint& prompt, const core::Match& match, const core::Router& router,
                                       Time now) {
  ++requests_;
  const auto fork = last_fork(prompt, match);
  Part* part = fork ? find(fork->hash) : nullptr;
  note_late_hits(match, part != nullptr && part->worth_keeping ? part->end.end_bytes : 0, router);
  if (!fork || (part == nullptr && parts_.size() >= parts_max)) return std::nullopt;
  if (part == nullptr) {
    part = &parts_.emplace(fork->hash, Part{.end = *fork, .uses = 1}).first->second;
  } else {
    odds_.note_reuse(part->uses, now - part->used_at);
  }
  ++part->uses;
  part->used_at = now;
  if (part->request || now < part->asked_at + ask_interval || text_bytes_ + fork->end_bytes > text_bytes_max_) {
    return std::nullopt;
  }
  part->asked_at = now;
  return fork;
}

void StaticParts::note_late_hits(const core::Match& match, std::uint32_t kept_bytes, const core::Router& router) {
  const auto best = std::ranges::max_element(match.reach, {}, &core::Reach::held_bytes);
  if (best == match.reach.end() || best->held_bytes <= kept_bytes) return;
  const auto replica = static_cast<core::ReplicaId>(best - match.reach.begin());
  const double late_from = (1 - late_share) * static_cast<double>(router.index().cache(replica).capacity_bytes());
  for (const core::Footprint::Span& span : router.index().footprint(replica).spans) {
    const std::uint32_t start = std::max(span.start_bytes, kept_bytes);
    const std::uint32_t end = std::min(span.end_bytes, best->held_bytes);
    if (start < end && static_cast<double>(span.depth_bytes) >= late_from) late_hit_bytes_ += end - start;
  }
}

void StaticParts::supply(SharedRequest request) {
  Part* part = find(request->prefix.back().hash);
  if (part == nullptr || part->request || text_bytes_ + memory_of(*request) > text_bytes_max_) return;
  text_bytes_ += memory_of(*request);
  part->request = std::move(request);
}

StaticParts::Part* StaticParts::find(Hash key) {
  const auto found = parts_.find(key);
  return found == parts_.end() ? nullptr : &found->second;
}

void StaticParts::drop_text(Part& part) {
  if (part.request) text_bytes_ -= memory_of(*part.request);
  part.request = nullptr;
  part.worth_keeping = false;
}

bool StaticParts::review(const core::Router& router, Time now) {
  if (now < reviewed_at_ + review_interval) return false;
  const Duration waited = reviewed_at_ == Time() ? Duration() : now - reviewed_at_;
  reviewed_at_ = now;
  const double kept_share = std::exp(-to_seconds(waited) / to_seconds(odds_memory));
  odds_.fade(kept_share);
  late_hit_bytes_ *= kept_share;
  requests_ *= kept_share;
  seconds_ = (seconds_ * kept_share) + to_seconds(waited);
  rank(waited, now);
  choose(router, now);
  return true;
}

void StaticParts::rank(Duration waited, Time now) {
  ranked_.clear();
  for (auto& [key, part] : parts_) {
    odds_.note_wait(part.uses, now - part.used_at, waited);
    part.reuses_per_second = odds_.reuses_per_second(part.uses, now - part.used_at);
    ranked_.push_back(&part);
  }
  std::ranges::sort(ranked_, std::greater(),
                    [](const Part* part) { return std::tuple(part->reuses_per_second, part->uses, part->end.hash); });
  double text_room = reviewed_share * static_cast<double>(text_bytes_max_);
  double part_room = reviewed_share * parts_max;
  for (Part*& part : ranked_) {
    if (part->request) text_room -= static_cast<double>(memory_of(*part->request));
    const bool forget = --part_room < 0 || now - part->used_at > idle_max;
    if (forget || text_room < 0) drop_text(*part);
    if (part->request) continue;
    const Hash key = part->end.hash;
    part = nullptr;
    if (forget) parts_.erase(key);
  }
  std::erase(ranked_, nullptr);
}

// A kept byte pushes another out, so it must be likelier to be used than those at the bottom of the caches.
void StaticParts::choose(const core::Router& router, Time now) {
  std::vector<double> room(router.fleet().size());
  double capacity = 1;
  Duration stay{};
  for (const core::ReplicaId replica : router.fleet().active()) {
    const core::ShadowCache& cache = router.index().cache(replica);
    capacity += static_cast<double>(cache.capacity_bytes());
    room[replica] = kept_share_max * static_cast<double>(cache.capacity_bytes());
    const auto bottom = cache.last_use_at(cache.capacity_bytes());
    stay = std::max(stay, bottom ? now - *bottom : idle_max);
  }
  const double late_reuses_per_second = late_hit_bytes_ / seconds_ / (late_share * capacity);
  const double bar = std::max(late_reuses_per_second, reuses_min / std::max(to_seconds(stay), 1.0));
  for (Part* part : ranked_) {
    part->worth_keeping = part->reuses_per_second > bar;
    if (!part->worth_keeping || !part->home) continue;
    if (router.fleet()[*part->home].membership != core::Replica::Membership::active) continue;
    room[*part->home] -= part->end.end_bytes;
    part->worth_keeping = room[*part->home] >= 0;
  }
}

}  // namespace warmroute::warming
