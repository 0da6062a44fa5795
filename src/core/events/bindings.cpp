#include "core/events/bindings.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warmroute::core {
namespace {

constexpr double returned_memory = 0.9;

std::uint32_t common_tokens(const Binding& earlier, const Binding& later) {
  std::uint32_t common = 0;
  for (std::uint32_t at = 0; at < std::min(earlier.marks.size(), later.marks.size()); ++at) {
    if (earlier.marks[at] == 0) continue;
    if (earlier.marks[at] != later.marks[at]) break;
    common = (at + 1) * mark_tokens;
  }
  return common;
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
    mirror.follow_reply(earlier.marks, earlier.tokens, earlier.tail_sketch, earlier.tag);
    if (replies_returned_ > 0.5) head.tokens = static_cast<std::uint32_t>(earlier.marks.size() * mark_tokens);
  } else {
    head.tokens = last->fork_tokens.value_or(head.tokens);
  }
  return head;
}

void Bindings::bind(std::span<const Block> blocks, Binding binding, Opening opening, std::size_t bytes_max) {
  std::size_t kept = bound_count(blocks);
  const Anchor* last = kept == 0 ? nullptr : find(blocks[kept - 1].hash);
  const std::uint32_t common = last == nullptr ? 0 : common_tokens(*last->binding, binding);
  // The same text in other tokens: the template has changed, or it prints the date.
  if (last == nullptr || 2 * (common + mark_tokens) < last->tokens) kept = 0;
  if (kept > 0 && goes_on(*last, blocks, kept) && last->binding->marks.size() > last->binding->tokens / mark_tokens) {
    const bool returned = common > last->binding->tokens;
    replies_returned_ = std::lerp(returned ? 1.0 : 0.0, replies_returned_, returned_memory);
  }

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
      anchor.fork_tokens = at + 1 == kept && kept < blocks.size() ? common : known->fork_tokens;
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
