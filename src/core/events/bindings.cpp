#include "core/events/bindings.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double returned_memory = 0.9;
constexpr std::uint64_t binds_between_turns_max = 256;

std::uint32_t common_tokens(const Binding& earlier, const Binding& later) {
  std::uint32_t common = 0;
  for (std::uint32_t at = 0; at < std::min(earlier.marks.size(), later.marks.size()); ++at) {
    if (earlier.marks[at] == 0) continue;
    if (earlier.marks[at] != later.marks[at]) break;
    common = (at + 1) * mark_tokens;
  }
  return common;
}

// How many of a reply's tokens, with the prompt's before them, come out the same from their text. The text begins
// anywhere in the prompt, so its first tokens may differ: the two are aligned shortly before the prompt's end.
std::optional<std::size_t> lasting_tokens(const HeardReply& reply, std::span<const std::uint32_t> again) {
  constexpr std::size_t lead = 6;
  constexpr std::size_t matched_min = 3;
  const std::size_t context = reply.prompt_tokens - reply.start_tokens;
  const auto first = std::span(reply.tokens).subspan(context - lead);
  std::size_t longest = 0;
  for (std::size_t at = 0; at < std::min(again.size(), 2 * context); ++at) {
    longest = std::max<std::size_t>(longest, std::ranges::mismatch(first, again.subspan(at)).in1 - first.begin());
  }
  return longest < matched_min ? std::nullopt : std::optional(context - lead + longest);
}

const Opening& next_exact_end(std::size_t block, const Opening& opening, const Opening& whole) {
  return block < opening.blocks && opening.blocks < whole.blocks ? opening : whole;
}

}  // namespace

const Bindings::Anchor* Bindings::find(Hash block) const {
  if (const auto found = newer_.find(block); found != newer_.end()) return &found->second;
  const auto found = older_.find(block);
  return found == older_.end() ? nullptr : &found->second;
}

std::size_t Bindings::bound_count(std::span<const Block> blocks) const {
  const auto bound = [this](const Block& block) { return find(block.hash) != nullptr; };
  return static_cast<std::size_t>(std::ranges::partition_point(blocks, bound) - blocks.begin());
}

// Whether a prompt looks like the next turn after the one that its last bound block is from.
bool Bindings::goes_on(const Anchor& last, std::span<const Block> blocks, std::size_t bound) {
  const Binding& earlier = *last.binding;
  if (last.fork_tokens || bound == blocks.size() || blocks.back().end_bytes <= earlier.size_bytes) return false;
  return bound + (earlier.open_ended ? 1 : 0) >= earlier.blocks;
}

BoundHead Bindings::head_of(std::span<const Block> blocks, const BlockMirror& mirror) {
  const std::size_t bound = bound_count(blocks);
  const Anchor* last = bound == 0 ? nullptr : find(blocks[bound - 1].hash);
  if (last == nullptr) return {};
  Binding& earlier = *last->binding;
  BoundHead head{.binding = &earlier, .bytes = blocks[bound - 1].end_bytes, .tokens = last->tokens};
  if (bound == blocks.size()) {
    head.tokens -= std::min(head.tokens, 1U);  // an engine computes the last token again
  } else if (goes_on(*last, blocks, bound)) {
    if (!earlier.reply_end) mirror.follow_reply(earlier.marks, earlier.tokens, earlier.tail_sketch, earlier.tag);
    const auto followed = static_cast<std::uint32_t>(earlier.marks.size() * mark_tokens);
    if (replies_returned_ > 0.5) {
      head.tokens = earlier.reply_end.value_or(std::max(followed, earlier.tokens));
      if (!earlier.reply_end) head.awaited_reply = blocks[bound - 1].hash;
    }
  } else {
    head.tokens = last->fork_tokens.value_or(head.tokens);
  }
  return head;
}

bool Bindings::sees_next_turns() const { return binds_since_turn_ < binds_between_turns_max; }

void Bindings::bind_reply(const HeardReply& reply, std::span<const std::uint32_t> again) {
  const Anchor* last = find(reply.last_block);
  const auto lasting = lasting_tokens(reply, again);
  if (last == nullptr || last->binding->tokens != reply.prompt_tokens || !lasting) return;
  if (*lasting == reply.tokens.size() && !reply.is_whole) return;
  Binding& binding = *last->binding;
  binding.reply_end = reply.start_tokens + static_cast<std::uint32_t>(*lasting);
  const double generated = reply.start_tokens + static_cast<double>(reply.tokens.size()) - reply.prompt_tokens;
  const double lasted = std::max(0.0, static_cast<double>(*binding.reply_end) - reply.prompt_tokens);
  lasting_share_ = std::lerp(lasted / std::max(generated, 1.0), lasting_share_, returned_memory);
  const auto marks = marks_of(std::span(reply.tokens).first(*lasting), reply.start_key);
  const std::size_t first = reply.start_tokens / mark_tokens;
  binding.marks.resize(std::max<std::size_t>(first + marks.size(), binding.tokens / mark_tokens));
  std::ranges::copy(marks, std::span(binding.marks).subspan(first).begin());
  newer_bytes_ += marks.size() * sizeof(Hash);
}

void Bindings::note_next_turn(const Binding& earlier, std::uint32_t common) {
  binds_since_turn_ = 0;
  if (earlier.marks.size() <= earlier.tokens / mark_tokens) return;
  replies_returned_ = std::lerp(common > earlier.tokens ? 1.0 : 0.0, replies_returned_, returned_memory);
}

void Bindings::bind(std::span<const Block> blocks, Binding binding, Opening opening, std::size_t bytes_max) {
  std::size_t kept = bound_count(blocks);
  const Anchor* last = kept == 0 ? nullptr : find(blocks[kept - 1].hash);
  const std::uint32_t common = last == nullptr ? 0 : common_tokens(*last->binding, binding);
  // The same text in other tokens: the template has changed, or it prints the date.
  if (last == nullptr || 2 * (common + mark_tokens) < last->tokens) kept = 0;
  ++binds_since_turn_;
  if (kept > 0 && goes_on(*last, blocks, kept)) note_next_turn(*last->binding, common);

  const auto shared = std::make_shared<Binding>(std::move(binding));
  const std::size_t anchors_before = newer_.size();
  const Opening whole{.blocks = static_cast<std::uint32_t>(blocks.size()), .tokens = shared->tokens};
  double from_bytes = 0;
  double from_tokens = 0;
  for (std::size_t at = 0; at < blocks.size(); ++at) {
    const Opening& next = next_exact_end(at, opening, whole);
    Anchor anchor{.binding = shared, .tokens = next.tokens};
    const Anchor* known = at < kept ? find(blocks[at].hash) : nullptr;
    if (known != nullptr) {
      anchor.tokens = std::min({known->tokens, common + mark_tokens - 1, shared->tokens});
      const bool forks = at + 1 == kept && kept < blocks.size();
      anchor.fork_tokens = forks ? std::max(common, anchor.tokens) : known->fork_tokens;
    }
    if (at + 1 == next.blocks) anchor.tokens = next.tokens;
    if (known != nullptr || at + 1 == next.blocks) {
      from_bytes = blocks[at].end_bytes;
      from_tokens = anchor.tokens;
    } else {
      const double share = (blocks[at].end_bytes - from_bytes) / (blocks[next.blocks - 1].end_bytes - from_bytes);
      anchor.tokens = static_cast<std::uint32_t>(std::lerp(from_tokens, static_cast<double>(next.tokens), share));
    }
    newer_[blocks[at].hash] = std::move(anchor);
  }
  newer_bytes_ += ((newer_.size() - anchors_before) * 2 * (sizeof(Hash) + sizeof(Anchor))) + sizeof(Binding) +
                  (shared->marks.size() * sizeof(Hash));
  if (newer_bytes_ <= bytes_max / 2) return;
  older_ = std::exchange(newer_, {});
  newer_bytes_ = 0;
}

}  // namespace warmroute::core
