#include "core/events/block_mirror.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

namespace warmroute::core {
namespace {

constexpr std::size_t ghosts_max = 8192;
constexpr std::size_t orphans_max = 8192;
constexpr std::uint32_t block_tokens_max = 1U << 16U;
constexpr int siblings_searched_max = 64;
constexpr std::uint32_t reply_tokens_max = 1U << 14U;
constexpr std::uint32_t sketched_tokens = 16;
// LMCache announces what it stores and never what it drops.
constexpr Duration unremoved_lifetime = 10min;

bool is_gone(const auto& item) { return item.copies == decltype(item.copies){}; }

Hash extra_key_of(const KvEvent& event, std::size_t block) {
  return block < event.extra_keys.size() ? event.extra_keys[block] : 0;
}

}  // namespace

std::uint64_t sketch_of(std::span<const std::uint32_t> tokens) {
  std::uint64_t sketch = 0;
  for (std::size_t at = 0; at < std::min<std::size_t>(tokens.size(), sketched_tokens); ++at) {
    sketch |= (scramble(tokens[at]) % 16) << (4 * at);
  }
  return sketch;
}

void BlockMirror::store(const KvEvent& event, Time now) {
  if (!event.full_attention || event.group != group_.value_or(event.group)) return;
  if (event.tokens.empty()) {
    for (const Hash hash : event.hashes) {
      const auto known = entries_.find(hash);
      if (known == entries_.end()) {
        ++unplaced_;
      } else {
        add_copy(hash, known->second, event.tier, now);
      }
    }
    return;
  }
  // A group that skips blocks sends more tokens than its hashes cover.
  const std::size_t size = event.block_tokens;
  if (size > block_tokens_max || event.tokens.size() != event.hashes.size() * size) return;
  group_ = event.group;
  if (event.tier == Tier::gpu) block_tokens_ = std::max(block_tokens_, event.block_tokens);

  const std::span tokens(event.tokens);
  Hash parent = event.parent.value_or(0);
  const Hash tag = adapter_tag(event.adapter);
  if (parent != 0 && !entries_.contains(parent)) {
    unplaced_ += event.hashes.size();
    entries_[parent] = {};
    bury(parent);
  }
  if (const Entry* above = find(parent); above != nullptr && above->tokens == 0 && tokens.size() >= mark_tokens) {
    if (orphans_.size() == orphans_max) orphans_.clear();
    orphans_[key_of(tokens.first(mark_tokens)) ^ tag] = parent;
  }
  for (std::size_t at = 0; at < event.hashes.size(); ++at) {
    const Hash hash = event.hashes[at];
    Entry& entry = describe(hash, parent, tokens.subspan(at * size, size), extra_key_of(event, at), tag);
    add_copy(hash, entry, event.tier, now);
    if (entries_[hash].newest_child != 0) place_descendants(hash, now);
    parent = hash;
  }
}

std::optional<TokenPlace> BlockMirror::start_of(const KvEvent& event) const {
  if (event.tier != Tier::gpu || !event.full_attention || event.group != group_) return std::nullopt;
  TokenPlace start{.key = extra_key_of(event, 0), .tag = adapter_tag(event.adapter)};
  if (!event.parent) return start;
  const Entry* parent = find(*event.parent);
  if (parent == nullptr || parent->end_tokens == 0) return std::nullopt;
  start.key += parent->key;
  start.tokens = parent->end_tokens;
  return start;
}

BlockMirror::Entry& BlockMirror::describe(Hash hash, Hash parent, std::span<const std::uint32_t> tokens, Hash extra_key,
                                          Hash tag) {
  Entry& entry = entries_[hash];
  if (entry.tokens > 0 && entry.end_tokens > 0) return entry;
  const bool linked = entry.tokens > 0;
  entry.key = key_of(tokens, extra_key);
  entry.tag = tag;
  entry.sketch = sketch_of(tokens);
  entry.tokens = static_cast<std::uint32_t>(tokens.size());
  const auto above = parent == 0 ? entries_.end() : entries_.find(parent);
  if (above != entries_.end() && above->second.tokens > 0) entry.tag = above->second.tag;
  if (above != entries_.end() && !linked) entry.older_sibling = std::exchange(above->second.newest_child, hash);
  if (parent == 0) entry.end_tokens = entry.tokens;
  if (above != entries_.end() && above->second.end_tokens > 0) {
    entry.key = join_keys(above->second.key, entry.key, entry.tokens);
    entry.end_tokens = above->second.end_tokens + entry.tokens;
  }
  return entry;
}

void BlockMirror::add_copy(Hash hash, Entry& entry, Tier tier, Time now) {
  const auto level = static_cast<std::size_t>(tier);
  std::uint16_t& copies = entry.copies.at(level);
  if (copies < std::numeric_limits<std::uint8_t>::max()) {
    ++copies;
    ++live_.at(level);
  }
  index(hash, entry, level, copies, now);
}

void BlockMirror::index(Hash hash, const Entry& entry, std::size_t tier, std::uint16_t copies, Time now) {
  if (entry.end_tokens == 0 || entry.end_tokens % mark_tokens != 0) return;
  Prefix& prefix = prefixes_[entry.key ^ entry.tag];
  if (tier == 0 || prefix.block == 0) prefix.block = hash;
  prefix.witness = 0;
  prefix.copies.at(tier) = copies;
  if (tier == 0) return;
  prefix.offloaded_at = now;
  chunk_tokens_.at(tier) = std::gcd(chunk_tokens_.at(tier), entry.end_tokens);
}

void BlockMirror::remove(const KvEvent& event) {
  if (event.group != group_) return;
  const auto tier = static_cast<std::size_t>(event.tier);
  reports_removals_.at(tier) = true;
  for (const Hash hash : event.hashes) {
    const auto found = entries_.find(hash);
    if (found == entries_.end() || found->second.copies.at(tier) == 0) continue;
    Entry& entry = found->second;
    --entry.copies.at(tier);
    --live_.at(tier);
    const auto prefix = entry.end_tokens == 0 ? prefixes_.end() : prefixes_.find(entry.key ^ entry.tag);
    if (prefix != prefixes_.end()) prefix->second.copies.at(tier) = entry.copies.at(tier);
    if (is_gone(entry)) bury(hash);
  }
}

void BlockMirror::bury(Hash hash) {
  ghosts_.push_back(hash);
  if (ghosts_.size() <= ghosts_max) return;
  const auto oldest = entries_.find(ghosts_.front());
  ghosts_.pop_front();
  if (oldest == entries_.end() || !is_gone(oldest->second)) return;
  const auto prefix = prefixes_.find(oldest->second.key ^ oldest->second.tag);
  if (prefix != prefixes_.end() && is_gone(prefix->second)) prefixes_.erase(prefix);
  entries_.erase(oldest);
}

void BlockMirror::clear() {
  const auto unplaced = unplaced_;
  *this = {};
  unplaced_ = unplaced;
}

const BlockMirror::Entry* BlockMirror::find(Hash hash) const {
  const auto found = hash == 0 ? entries_.end() : entries_.find(hash);
  return found == entries_.end() ? nullptr : &found->second;
}

bool BlockMirror::holds(Hash key, std::size_t slowest, Time now) const {
  const auto found = prefixes_.find(key);
  if (found == prefixes_.end()) return false;
  const Prefix& prefix = found->second;
  if (prefix.copies[0] > 0) return true;
  for (std::size_t tier = 1; tier <= slowest; ++tier) {
    const bool current = reports_removals_.at(tier) || now - prefix.offloaded_at < unremoved_lifetime;
    if (prefix.copies.at(tier) > 0 && current) return true;
  }
  const Entry* witness = find(prefix.witness);
  return witness != nullptr && witness->copies[0] > 0;
}

std::uint32_t BlockMirror::step_tokens() const { return std::lcm(std::max(block_tokens_, 1U), mark_tokens); }

// Engines evict a prefix from its end, so the place where it stops is found by bisection.
TierReach BlockMirror::reach(std::span<const Hash> marks, std::uint32_t tokens, Hash tag, Time now) const {
  tokens = static_cast<std::uint32_t>(std::min<std::size_t>(tokens, marks.size() * mark_tokens));
  TierReach reach{};
  std::uint32_t reached = 0;
  for (std::size_t tier = 0; tier < tier_count; ++tier) {
    const std::uint32_t step = tier == 0 ? step_tokens() : chunk_tokens_.at(tier);
    if (step > 0 && live_.at(tier) > 0) {
      const auto held = [&](std::uint32_t steps) {
        return holds(marks[(steps * step / mark_tokens) - 1] ^ tag, tier, now);
      };
      std::uint32_t low = reached / step;
      std::uint32_t high = tokens / step;
      if (low < high && held(high)) low = high;
      while (low < high) {
        const std::uint32_t middle = low + ((high - low + 1) / 2);
        if (held(middle)) {
          low = middle;
        } else {
          high = middle - 1;
        }
      }
      reached = std::max(reached, low * step);
    }
    reach.at(tier) = reached;
  }
  return reach;
}

bool BlockMirror::has_seen(std::span<const Hash> marks, Hash tag) const {
  const std::size_t whole = marks.size() - (marks.size() % (step_tokens() / mark_tokens));
  return whole > 0 && prefixes_.contains(marks[whole - 1] ^ tag);
}

void BlockMirror::follow_reply(std::vector<Hash>& marks, std::uint32_t prompt_tokens, std::uint64_t tail_sketch,
                               Hash tag) const {
  const std::uint32_t whole = prompt_tokens - (prompt_tokens % std::max(step_tokens(), mark_tokens));
  const auto last = whole == 0 ? prefixes_.end() : prefixes_.find(marks[(whole / mark_tokens) - 1] ^ tag);
  const Entry* entry = last == prefixes_.end() ? nullptr : find(last->second.block);
  if (entry == nullptr) return;

  const std::uint32_t compared = std::min(prompt_tokens - whole, block_tokens_);
  const std::uint64_t mask = compared >= sketched_tokens ? ~0ULL : (1ULL << (4 * compared)) - 1;
  entry = find(entry->newest_child);
  for (int left = siblings_searched_max; entry != nullptr && ((entry->sketch ^ tail_sketch) & mask) != 0; --left) {
    entry = left > 0 ? find(entry->older_sibling) : nullptr;
  }
  for (std::uint32_t end = whole; entry != nullptr && entry->end_tokens > end; entry = find(entry->newest_child)) {
    end = entry->end_tokens;
    if (end > whole + reply_tokens_max) return;
    if (end % mark_tokens != 0 || end / mark_tokens <= marks.size()) continue;
    marks.resize(end / mark_tokens);  // those inside a block stay 0
    marks.back() = entry->key;
  }
}

void BlockMirror::adopt_orphans(std::span<const std::uint32_t> tokens, std::span<const Hash> marks, TokenPlace origin,
                                Time now) {
  if (orphans_.empty() || block_tokens_ == 0) return;
  const Hash tag = origin.tag;
  for (std::size_t start = block_tokens_; start + mark_tokens <= tokens.size(); start += block_tokens_) {
    const auto orphan = orphans_.find(key_of(tokens.subspan(start, mark_tokens)) ^ tag);
    if (orphan == orphans_.end()) continue;
    const Hash hash = orphan->second;
    orphans_.erase(orphan);
    const auto found = entries_.find(hash);
    if (found == entries_.end() || found->second.tokens > 0) continue;
    Entry& parent = found->second;
    parent.key = key_of(tokens.first(start), origin.key);
    parent.tag = tag;
    parent.tokens = block_tokens_;
    parent.end_tokens = static_cast<std::uint32_t>(start);
    add_copy(hash, parent, Tier::gpu, now);
    vouch_for(marks.first(start / mark_tokens), tag, hash);
    place_descendants(hash, now);
  }
}

// The blocks before a parent are there too, under hashes that we may never learn.
void BlockMirror::vouch_for(std::span<const Hash> marks, Hash tag, Hash witness) {
  for (const Hash mark : marks) {
    Prefix& prefix = prefixes_[mark ^ tag];
    const Entry* other = find(prefix.witness);
    const bool other_lasts_longer =
        other != nullptr && other->copies[0] > 0 && other->end_tokens < marks.size() * mark_tokens;
    if (prefix.copies[0] == 0 && !other_lasts_longer) prefix.witness = witness;
  }
}

void BlockMirror::place_descendants(Hash root, Time now) {
  for (std::vector<Hash> open{root}; !open.empty();) {
    const Entry parent = entries_[open.back()];
    open.pop_back();
    if (parent.end_tokens == 0) continue;
    Hash hash = parent.newest_child;
    for (int left = siblings_searched_max; left > 0 && find(hash) != nullptr; --left) {
      Entry& child = entries_[hash];
      if (child.end_tokens == 0) {
        child.key = join_keys(parent.key, child.key, child.tokens);
        child.end_tokens = parent.end_tokens + child.tokens;
        for (std::size_t tier = 0; tier < tier_count; ++tier) {
          if (child.copies.at(tier) > 0) index(hash, child, tier, child.copies.at(tier), now);
        }
        open.push_back(hash);
      }
      hash = child.older_sibling;
    }
  }
}

std::size_t BlockMirror::size_bytes() const {
  // A table may be half empty.
  return 2 *
         ((entries_.size() * (sizeof(Hash) + sizeof(Entry))) + (prefixes_.size() * (sizeof(Hash) + sizeof(Prefix))));
}

}  // namespace warmroute::core
