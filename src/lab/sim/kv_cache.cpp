#include "lab/sim/kv_cache.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

namespace warmroute::sim {

struct KvCache::Index {
  boost::unordered_flat_map<Hash, std::uint32_t> slots;
};

KvCache::KvCache(std::uint64_t capacity_tokens, std::uint32_t page_tokens, EvictionListener* listener)
    : capacity_tokens_(capacity_tokens),
      page_tokens_(page_tokens),
      listener_(listener),
      entries_(1),
      index_(std::make_unique<Index>()) {}

KvCache::KvCache(KvCache&&) noexcept = default;
KvCache& KvCache::operator=(KvCache&&) noexcept = default;
KvCache::~KvCache() = default;

std::optional<KvCache::Hold> KvCache::acquire(std::span<const Chunk> chunks, std::uint64_t unwritten_tokens) {
  Hold hold;
  hold.slots.reserve(chunks.size());
  std::uint64_t needed_tokens = 0;
  for (const Chunk& chunk : chunks) {
    const auto found = index_->slots.find(chunk.hash);
    // Tails leave first, so nothing is known beyond the first unknown chunk.
    if (found == index_->slots.end()) break;
    hold.slots.push_back(found->second);
    if (entries_[found->second].holders == 0) needed_tokens += chunk.tokens;
  }
  const auto unknown = chunks.subspan(hold.slots.size());
  for (const Chunk& chunk : unknown) needed_tokens += chunk.tokens;
  if (held_tokens_ + needed_tokens > capacity_tokens_ + unwritten_tokens) return std::nullopt;

  hold.found_tokens = count_computed(hold.slots);
  if (!hold.slots.empty()) entries_[hold.slots.back()].ends_run = true;
  for (const Chunk& chunk : unknown) hold.slots.push_back(find_or_add(chunk));
  if (!hold.slots.empty()) entries_[hold.slots.back()].ends_run = true;
  for (const std::uint32_t slot : hold.slots) add_holder(slot);
  evict_excess();
  return hold;
}

void KvCache::publish(const Hold& hold, std::uint32_t computed_tokens) {
  for (const std::uint32_t slot : hold.slots) {
    Entry& entry = entries_[slot];
    entry.computed_tokens = std::max(entry.computed_tokens, std::min(entry.tokens, computed_tokens));
    if (computed_tokens <= entry.tokens) return;
    computed_tokens -= entry.tokens;
  }
}

void KvCache::release(const Hold& hold) {
  // Backwards, so that a chunk is always older than the one before it.
  for (auto slot = hold.slots.rbegin(); slot != hold.slots.rend(); ++slot) {
    Entry& entry = entries_[*slot];
    if (--entry.holders > 0) continue;
    held_tokens_ -= entry.tokens;
    idle_tokens_ += entry.computed_tokens;
    if (entry.computed_tokens == 0) {
      erase(*slot);
    } else {
      link_newest(*slot);
    }
  }
  evict_excess();
}

std::uint32_t KvCache::cached_tokens(std::span<const Chunk> chunks) const {
  const auto computed = [this](const Chunk& chunk) {
    const auto found = index_->slots.find(chunk.hash);
    return found == index_->slots.end() ? 0 : entries_[found->second].computed_tokens;
  };
  const auto end =
      std::ranges::partition_point(chunks, [&](const Chunk& chunk) { return computed(chunk) == chunk.tokens; });
  return tokens_in({chunks.begin(), end}) + (end == chunks.end() ? 0 : computed(*end));
}

std::uint32_t KvCache::count_computed(std::span<const std::uint32_t> slots) const {
  std::uint32_t tokens = 0;
  for (const std::uint32_t slot : slots) {
    const Entry& entry = entries_[slot];
    tokens += entry.computed_tokens;
    if (entry.computed_tokens < entry.tokens) break;
  }
  return tokens;
}

std::uint32_t KvCache::find_or_add(const Chunk& chunk) {
  const auto [place, added] = index_->slots.try_emplace(chunk.hash, 0);
  if (!added) return place->second;
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<std::uint32_t>(entries_.size()));
    entries_.emplace_back();
  }
  place->second = free_slots_.back();
  free_slots_.pop_back();
  entries_[place->second] = {.hash = chunk.hash, .tokens = chunk.tokens};
  return place->second;
}

void KvCache::add_holder(std::uint32_t slot) {
  Entry& entry = entries_[slot];
  if (entry.holders++ > 0) return;
  if (entry.computed_tokens > 0) unlink(slot);
  idle_tokens_ -= entry.computed_tokens;
  held_tokens_ += entry.tokens;
}

void KvCache::evict_excess() {
  // A run's chunks are released together, so they stand together in the ring.
  const auto is_inside_run = [this] {
    return evicts_whole_runs_ && idle_tokens_ > 0 && !entries_[entries_.front().newer].ends_run;
  };
  for (bool has_begun = false; used_tokens() > capacity_tokens_ || (has_begun && is_inside_run()); has_begun = true) {
    if (idle_tokens_ == 0) return;
    const std::uint32_t oldest = entries_.front().newer;
    Entry& entry = entries_[oldest];
    const std::uint64_t pages = evicts_whole_runs_
                                    ? entry.computed_tokens
                                    : (used_tokens() - capacity_tokens_ + page_tokens_ - 1) / page_tokens_;
    const auto tokens =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(entry.computed_tokens, pages * page_tokens_));
    if (listener_ != nullptr && entry.computed_tokens == entry.tokens) listener_->evicted(entry.hash);
    entry.computed_tokens -= tokens;
    idle_tokens_ -= tokens;
    if (entry.computed_tokens > 0) return;
    unlink(oldest);
    erase(oldest);
  }
}

void KvCache::link_newest(std::uint32_t slot) {
  const std::uint32_t newest = entries_.front().older;
  entries_[slot].older = newest;
  entries_[slot].newer = 0;
  entries_[newest].newer = slot;
  entries_.front().older = slot;
}

void KvCache::unlink(std::uint32_t slot) {
  const Entry& entry = entries_[slot];
  entries_[entry.older].newer = entry.newer;
  entries_[entry.newer].older = entry.older;
}

void KvCache::erase(std::uint32_t slot) {
  index_->slots.erase(entries_[slot].hash);
  free_slots_.push_back(slot);
}

}  // namespace warmroute::sim
