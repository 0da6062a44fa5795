#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/index/recency_stack.hpp"

namespace warmroute::core {

// Our estimate of one replica's cache, apart from which prefixes are in it: an LRU of a given capacity, with the
// prompts of running requests pinned on top. Entries below the capacity stay for a while as ghosts.
class ShadowCache {
 public:
  // A stretch of prompt is stored head uppermost, so it loses its tail first. These give what is left of one.
  [[nodiscard]] std::uint32_t held_bytes(Stamp top, std::uint32_t bytes) const {
    return above(held_above_, top, bytes);
  }
  // Counts what is marked stale too, and the ghosts that a slightly larger cache would hold.
  [[nodiscard]] std::uint32_t hoped_bytes(Stamp top, std::uint32_t bytes) const {
    return above(hoped_above_, top, bytes);
  }
  [[nodiscard]] bool remembers(Stamp top) const { return top > stack_.bottom(); }
  [[nodiscard]] bool remembers_any() const { return stack_.size_bytes() > 0; }
  [[nodiscard]] bool is_stale(Stamp top) const { return top <= stale_up_to_; }
  [[nodiscard]] std::uint64_t depth_of(Stamp top) const { return pinned_bytes_ + stack_.depth_of(top); }

  [[nodiscard]] std::uint64_t capacity_bytes() const { return capacity_bytes_; }
  [[nodiscard]] std::uint64_t pinned_bytes() const { return pinned_bytes_; }
  [[nodiscard]] std::uint64_t used_bytes() const;
  [[nodiscard]] double used_share() const { return used_share_; }
  // When the entries that are next to go were last used.
  [[nodiscard]] Time oldest_use() const { return oldest_use_; }

  // llama.cpp keeps a prompt for each of a few slots, and a busy slot shares nothing. 0 for a paged cache.
  [[nodiscard]] std::uint32_t slots() const { return slots_; }
  void set_slots(std::uint32_t slots) { slots_ = slots; }
  // When the entry at this depth was last used, if the cache is that full.
  [[nodiscard]] std::optional<Time> last_use_at(std::uint64_t depth_bytes) const;

  // What running requests would take on top of their pins, if they shared nothing.
  void share(std::uint32_t bytes) { peak_shared_bytes_ = std::max(peak_shared_bytes_, shared_bytes_ += bytes); }
  void unshare(std::uint32_t bytes) { shared_bytes_ -= bytes; }
  [[nodiscard]] std::uint64_t peak_shared_bytes() const { return slots_ > 0 ? 0 : peak_shared_bytes_; }
  void reset_peak() { peak_shared_bytes_ = shared_bytes_; }

  // After a series of these changes, call settle().
  void pin(std::uint32_t bytes) { pinned_bytes_ += bytes; }
  void unpin(std::uint32_t bytes) { pinned_bytes_ -= bytes; }
  Stamp store(std::uint64_t bytes, Time now) { return stack_.push(bytes, capacity_bytes_, now); }
  void withdraw(Stamp top, std::uint64_t bytes) { stack_.remove(top, bytes); }
  void settle();

  // With an `exact` capacity there is no hope for ghosts.
  void resize(std::uint64_t capacity_bytes, bool exact = false);
  // Stops counting on what is stored so far, in a way that can be undone.
  void mark_stale();
  void mark_fresh();
  void forget();

 private:
  static std::uint32_t above(Stamp level, Stamp top, std::uint32_t bytes) {
    return top <= level ? 0 : static_cast<std::uint32_t>(std::min<Stamp>(top - level, bytes));
  }

  std::uint64_t capacity_bytes_ = 0;
  std::uint64_t pinned_bytes_ = 0;
  std::uint64_t shared_bytes_ = 0;
  std::uint64_t peak_shared_bytes_ = 0;
  std::uint32_t slots_ = 0;
  bool exact_ = false;
  Stamp stale_up_to_ = 0;
  Stamp held_above_ = 0;
  Stamp hoped_above_ = 0;
  Time oldest_use_;
  double used_share_ = 0;
  RecencyStack stack_;
};

}  // namespace warmroute::core
