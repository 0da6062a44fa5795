#include "lab/sim/trace_tree.hpp"

#include <algorithm>

namespace warmroute::sim {
namespace {

// A chat template wraps each message in a few tokens.
constexpr std::uint32_t framing_tokens_max = 16;

Hash hash_after(Hash before, const TraceBlock& block) { return chain(chain(before, block.id), block.size); }

}  // namespace

TraceTree::NodeId TraceTree::add(std::span<const TraceBlock> blocks, std::uint32_t tokens) {
  NodeId at = 0;
  for (; !blocks.empty(); blocks = blocks.subspan(1)) {
    const auto known = by_hash_.find(hash_after(nodes_[at].hash, blocks.front()));
    if (known == by_hash_.end()) break;
    at = known->second;
  }
  std::uint64_t size_left = 0;
  for (const TraceBlock& block : blocks) size_left += block.size;
  for (const TraceBlock& block : blocks) {
    const auto added = static_cast<NodeId>(nodes_.size());
    Node& parent = nodes_[at];
    if (parent.first_child == 0) {
      parent.first_child = added;
    } else {
      parent.ends_segment = true;
    }
    const std::uint64_t tokens_left = tokens - std::min(tokens, parent.end_tokens);
    const auto share = static_cast<std::uint32_t>(tokens_left * block.size / std::max<std::uint64_t>(size_left, 1));
    const Node node{.hash = hash_after(parent.hash, block),
                    .before = at,
                    .end_tokens = parent.end_tokens + std::max(share, 1U),
                    .ends_message = block.ends_message};
    nodes_.push_back(node);
    by_hash_.emplace(node.hash, added);
    size_left -= block.size;
    at = added;
  }
  nodes_[at].ends_segment = true;
  return at;
}

TraceTree::NodeId TraceTree::find_answer(NodeId prompt, std::uint32_t tokens) {
  NodeId end = nodes_[prompt].first_child;
  if (end == 0) return 0;
  while (!nodes_[end].ends_message && !nodes_[end].ends_segment) end = nodes_[end].first_child;
  const std::uint32_t found = nodes_[end].end_tokens - nodes_[prompt].end_tokens;
  const std::uint32_t difference = std::max(found, tokens) - std::min(found, tokens);
  if (!nodes_[end].ends_message || difference > framing_tokens_max + (tokens / 4)) return 0;
  nodes_[end].ends_segment = true;
  return end;
}

void TraceTree::merge_runs() {
  by_hash_ = {};
  for (Node& node : nodes_) {
    if (!nodes_[node.before].ends_segment) node.before = nodes_[node.before].before;
  }
}

Segment TraceTree::segment_ending_at(NodeId end) const {
  const Node& node = nodes_[end];
  return {.id = node.hash, .tokens = node.end_tokens - nodes_[node.before].end_tokens};
}

std::vector<Segment> TraceTree::segments_up_to(NodeId end) const {
  std::vector<Segment> backwards;
  for (; end != 0; end = nodes_[end].before) backwards.push_back(segment_ending_at(end));
  return {backwards.rbegin(), backwards.rend()};
}

}  // namespace warmroute::sim
