#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lab/sim/chunk.hpp"

namespace warmroute::sim {

class EvictionListener {
 public:
  virtual ~EvictionListener() = default;
  // A chunk that was whole no longer is.
  virtual void evicted(Hash chunk) = 0;
};

// An engine's KV memory, shared by running sequences and cached prefixes. What no sequence holds is evicted a page at
// a time, least recently released first and from the tail.
class KvCache {
 public:
  // A running sequence's hold on its memory.
  struct Hold {
    std::vector<std::uint32_t> slots;
    std::uint32_t found_tokens = 0;  // leading tokens that were already computed
  };

  KvCache(std::uint64_t capacity_tokens, std::uint32_t page_tokens, EvictionListener* listener = nullptr);
  KvCache(KvCache&&) noexcept;
  KvCache& operator=(KvCache&&) noexcept;
  ~KvCache();

  // A run is the chunks between two places where sequences have parted or ended.
  void evict_whole_runs() { evicts_whole_runs_ = true; }

  // Makes room for a whole sequence. Fails, and changes nothing, when running sequences leave too little. Of all that
  // would then be held, `unwritten_tokens` need no memory yet.
  std::optional<Hold> acquire(std::span<const Chunk> chunks, std::uint64_t unwritten_tokens = 0);

  // Lets other sequences find the first `computed_tokens`.
  void publish(const Hold& hold, std::uint32_t computed_tokens);

  // What was published stays cached; the rest is freed.
  void release(const Hold& hold);

  // The leading tokens that `acquire` would find. Looking changes nothing.
  [[nodiscard]] std::uint32_t cached_tokens(std::span<const Chunk> chunks) const;

  [[nodiscard]] std::uint32_t computed_tokens(const Hold& hold) const { return count_computed(hold.slots); }

  [[nodiscard]] double held_share() const {
    return static_cast<double>(std::min(held_tokens_, capacity_tokens_)) / static_cast<double>(capacity_tokens_);
  }
  [[nodiscard]] std::uint64_t held_tokens() const { return held_tokens_; }
  [[nodiscard]] std::uint64_t used_tokens() const { return held_tokens_ + idle_tokens_; }

 private:
  // An entry with holders takes `tokens` of memory. One without takes `computed_tokens` and is in the eviction ring.
  struct Entry {
    Hash hash = 0;
    std::uint32_t tokens = 0;
    std::uint32_t computed_tokens = 0;
    std::uint32_t holders = 0;
    std::uint32_t older = 0;
    std::uint32_t newer = 0;
    bool ends_run = false;
  };
  struct Index;

  [[nodiscard]] std::uint32_t count_computed(std::span<const std::uint32_t> slots) const;
  std::uint32_t find_or_add(const Chunk& chunk);
  void add_holder(std::uint32_t slot);
  void evict_excess();
  void link_newest(std::uint32_t slot);
  void unlink(std::uint32_t slot);
  void erase(std::uint32_t slot);

  std::uint64_t capacity_tokens_;
  std::uint32_t page_tokens_;
  bool evicts_whole_runs_ = false;
  EvictionListener* listener_;
  std::uint64_t held_tokens_ = 0;
  std::uint64_t idle_tokens_ = 0;
  std::vector<Entry> entries_;  // the first joins the two ends of the eviction ring
  std::vector<std::uint32_t> free_slots_;
  std::unique_ptr<Index> index_;
};

}  // namespace warmroute::sim
