#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "base/kv_event.hpp"
#include "base/time.hpp"
#include "base/token_key.hpp"

namespace warmroute::core {

inline constexpr std::size_t tier_count = 3;

// How far into a prompt a cache reaches with each tier and the faster ones, in tokens.
using TierReach = std::array<std::uint32_t, tier_count>;

// Sets a prompt's blocks apart from equal tokens under another adapter. 0 for the base model.
inline Hash adapter_tag(std::string_view adapter) { return adapter.empty() ? 0 : hash_bytes(adapter); }

// Tells a block from its siblings by four bits of each of its first tokens.
std::uint64_t sketch_of(std::span<const std::uint32_t> tokens);

// A place in a prompt.
struct TokenPlace {
  Hash key = 0;  // of the tokens before it
  Hash tag = 0;
  std::uint32_t tokens = 0;
};

// One engine's blocks as its events describe them, found by the keys of their tokens. It keeps no token.
class BlockMirror {
 public:
  void store(const KvEvent& event, Time now);
  void remove(const KvEvent& event);
  void clear();

  // Where the blocks of a store begin, if they are the GPU's and their parent is placed.
  [[nodiscard]] std::optional<TokenPlace> start_of(const KvEvent& event) const;
  // `tokens` is as far as the marks are to be followed.
  [[nodiscard]] TierReach reach(std::span<const Hash> marks, std::uint32_t tokens, Hash tag, Time now) const;
  // Whether the prompt's last whole block is here, or was a moment ago.
  [[nodiscard]] bool has_seen(std::span<const Hash> marks, Hash tag) const;
  // Appends the marks of what was generated after a prompt. `tail_sketch` is of the tokens after its last whole block.
  void follow_reply(std::vector<Hash>& marks, std::uint32_t prompt_tokens, std::uint64_t tail_sketch, Hash tag) const;
  // Finds blocks of this prompt whose parent was stored before we listened, and so learns where they belong.
  void adopt_orphans(std::span<const std::uint32_t> tokens, std::span<const Hash> marks, TokenPlace origin, Time now);

  [[nodiscard]] std::uint32_t block_tokens() const { return block_tokens_; }
  // The least that is both whole blocks and whole marks.
  [[nodiscard]] std::uint32_t step_tokens() const;
  [[nodiscard]] std::size_t size_bytes() const;
  [[nodiscard]] const std::array<std::uint64_t, tier_count>& blocks() const { return live_; }
  // Blocks so far that came with an unknown parent, or with no tokens under an unknown hash.
  [[nodiscard]] std::uint64_t unplaced() const { return unplaced_; }

 private:
  using Copies = std::array<std::uint16_t, tier_count>;

  struct Entry {
    Hash key = 0;  // until it is placed, of its own extra keys and tokens alone
    Hash tag = 0;
    Hash newest_child = 0;
    Hash older_sibling = 0;
    std::uint64_t sketch = 0;
    std::uint32_t tokens = 0;
    std::uint32_t end_tokens = 0;  // 0 until it is placed in a prompt
    Copies copies{};
  };

  // An offloader with hashes of its own gives one prefix several entries.
  struct Prefix {
    Hash block = 0;
    Hash witness = 0;  // for one that no event has named: a later block, which an engine evicts first
    Time offloaded_at;
    Copies copies{};
  };

  Entry& describe(Hash hash, Hash parent, std::span<const std::uint32_t> tokens, Hash extra_key, Hash tag);
  void add_copy(Hash hash, Entry& entry, Tier tier, Time now);
  void index(Hash hash, const Entry& entry, std::size_t tier, std::uint16_t copies, Time now);
  void place_descendants(Hash root, Time now);
  void vouch_for(std::span<const Hash> marks, Hash tag, Hash witness);
  void bury(Hash hash);
  [[nodiscard]] const Entry* find(Hash hash) const;
  [[nodiscard]] bool holds(Hash key, std::size_t slowest, Time now) const;

  boost::unordered_flat_map<Hash, Entry> entries_;    // by the engine's hash
  boost::unordered_flat_map<Hash, Prefix> prefixes_;  // by key ^ tag
  boost::unordered_flat_map<Hash, Hash> orphans_;     // unknown parents, by the first mark's worth of tokens after them
  std::deque<Hash> ghosts_;                           // removed of late; another tier may yet name them by hash alone
  std::optional<std::uint32_t> group_;                // the one group of full attention that is followed
  std::uint32_t block_tokens_ = 0;
  std::array<std::uint32_t, tier_count> chunk_tokens_{};  // all of a slower tier's blocks end at multiples of this
  std::array<bool, tier_count> reports_removals_{};
  std::array<std::uint64_t, tier_count> live_{};
  std::uint64_t unplaced_ = 0;
};

}  // namespace warmroute::core
