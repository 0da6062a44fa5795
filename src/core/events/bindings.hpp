#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/fingerprint.hpp"
#include "core/events/block_mirror.hpp"
#include "core/events/kv_feed.hpp"

namespace warmroute::core {

// One prompt in an engine's tokens.
struct Binding {
  std::vector<Hash> marks;  // the reply's are added when the conversation goes on
  Hash tag = 0;
  std::uint32_t tokens = 0;
  std::uint64_t tail_sketch = 0;
  std::uint32_t blocks = 0;  // of text
  std::uint32_t size_bytes = 0;
  bool open_ended = false;                   // plain text, whose last block changes as it grows
  std::optional<std::uint32_t> reply_end{};  // how far the next turn will have the same tokens, once that is known
};

// The head of a new prompt, as far as earlier ones tell its tokens.
struct BoundHead {
  const Binding* binding = nullptr;  // valid until the next bind
  std::uint32_t bytes = 0;
  std::uint32_t tokens = 0;
  Hash awaited_reply = 0;  // the last block of the turn before, while it is unknown how much of its reply came back
};

// Where the text blocks of the prompts sent to one replica end in its tokens.
class Bindings {
 public:
  void bind(std::span<const Block> blocks, Binding binding, Opening opening, std::size_t bytes_max);
  [[nodiscard]] BoundHead head_of(std::span<const Block> blocks, const BlockMirror& mirror);
  // `again` is what the engine makes of the text of the reply's tokens.
  void bind_reply(const HeardReply& reply, std::span<const std::uint32_t> again);
  // Whether conversations have gone on of late, so that replies are worth knowing.
  [[nodiscard]] bool sees_next_turns() const;
  // How much of a reply has of late come out the same from its text.
  [[nodiscard]] double lasting_share() const { return lasting_share_; }

 private:
  struct Anchor {
    std::shared_ptr<Binding> binding;            // the latest prompt with this block
    std::uint32_t tokens = 0;                    // exact where a prompt or its opening ends, and in proportion between
    std::optional<std::uint32_t> fork_tokens{};  // what the last two prompts that parted after it had in common
  };

  [[nodiscard]] const Anchor* find(Hash block) const;
  [[nodiscard]] std::size_t bound_count(std::span<const Block> blocks) const;
  void note_next_turn(const Binding& earlier, std::uint32_t common);
  static bool goes_on(const Anchor& last, std::span<const Block> blocks, std::size_t bound);

  // When the newer is full it replaces the older. A prompt is written whole, so no block outlives those before it.
  boost::unordered_flat_map<Hash, Anchor> newer_;
  boost::unordered_flat_map<Hash, Anchor> older_;
  std::size_t newer_bytes_ = 0;
  // How often of late a reply came back token for token in the next turn. Some templates rewrite it.
  double replies_returned_ = 1;
  double lasting_share_ = 1;
  std::uint64_t binds_since_turn_ = 0;
};

}  // namespace warmroute::core
