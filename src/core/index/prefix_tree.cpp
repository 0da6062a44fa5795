#include "core/index/prefix_tree.hpp"

#include <algorithm>

#include "base/prefetch.hpp"

namespace warmroute::core {
namespace {

// Two chains that part never meet again, so the place is found by bisection.
std::size_t shared_blocks(std::span<const Block> left, const Node& node) {
  const std::span<const Block> right = node.blocks;
  const auto size = std::min(left.size(), right.size());
  if (left[size - 1] == Block{node.last_hash, node.end_bytes} && size == right.size()) return size;
  const auto shared = [&](const Block& block) {
    return block == right[static_cast<std::size_t>(&block - left.data())];
  };
  return static_cast<std::size_t>(std::ranges::partition_point(left.first(size), shared) - left.begin());
}

}  // namespace

void PrefixTree::find(std::span<const Block> blocks, std::vector<Step>& path) const {
  path.clear();
  for (const Node* parent = nullptr; !blocks.empty();) {
    const Table& table = tables_.at(blocks.front().hash % table_count);
    const auto found = table.find(blocks.front().hash);
    if (found == table.end()) return;
    Node& node = *found->second;
    prefetch(&node, sizeof node);
    if (node.parent != parent) return;
    const auto shared = shared_blocks(blocks, node);
    if (shared == 0) return;
    path.push_back(
        {.node = &node, .blocks = static_cast<std::uint32_t>(shared), .end_bytes = blocks[shared - 1].end_bytes});
    if (shared < node.blocks.size()) return;
    blocks = blocks.subspan(shared);
    parent = &node;
  }
}

Node& PrefixTree::insert(std::span<const Block> blocks, std::span<const Step> path) {
  Node* last = nullptr;
  for (const Step& step : path) {
    blocks = blocks.subspan(step.blocks);
    last = step.blocks < step.node->blocks.size() ? &split(*step.node, step.blocks) : step.node;
  }
  if (blocks.empty() && last != nullptr) return *last;

  auto leaf = std::make_unique<Node>();
  leaf->parent = last;
  leaf->blocks.assign(blocks.begin(), blocks.end());
  leaf->start_bytes = last == nullptr ? 0 : last->end_bytes;
  leaf->end_bytes = blocks.back().end_bytes;
  if (last != nullptr) ++last->children;
  block_count_ += blocks.size();
  ++node_count_;
  return add(std::move(leaf));
}

void PrefixTree::erase(Node& leaf) {
  if (leaf.parent != nullptr) --leaf.parent->children;
  block_count_ -= leaf.blocks.size();
  --node_count_;
  table_for(leaf).erase(leaf.key);
}

std::vector<Block> PrefixTree::blocks_to(const Node& last) {
  std::vector<Block> blocks;
  for (const Node* node = &last; node != nullptr; node = node->parent) {
    blocks.insert(blocks.end(), node->blocks.rbegin(), node->blocks.rend());
  }
  std::ranges::reverse(blocks);
  return blocks;
}

Node& PrefixTree::add(std::unique_ptr<Node> node) {
  // Should two hashes collide, the later node is kept under a key by which no prompt will find it.
  node->key = node->blocks.front().hash;
  node->last_hash = node->blocks.back().hash;
  while (table_for(*node).contains(node->key)) node->key = scramble(node->key + 1);
  Table& table = table_for(*node);
  const Hash key = node->key;
  return *table.emplace(key, std::move(node)).first->second;
}

// The old node becomes the tail, because its children and the requests that end in it point to it.
Node& PrefixTree::split(Node& tail, std::size_t head_blocks) {
  auto owned_tail = std::move(table_for(tail).at(tail.key));
  table_for(tail).erase(tail.key);

  const auto blocks = std::exchange(tail.blocks, {});
  const auto cut = blocks.begin() + static_cast<std::ptrdiff_t>(head_blocks);
  auto head = std::make_unique<Node>(tail);
  head->blocks.assign(blocks.begin(), cut);
  head->end_bytes = head->blocks.back().end_bytes;
  head->children = 1;
  head->ended_at = {};
  for (Holding& holding : head->holdings) holding.output_bytes = 0;

  tail.parent = head.get();
  tail.blocks.assign(cut, blocks.end());
  tail.start_bytes = head->end_bytes;
  for (Holding& holding : tail.holdings) holding.top -= std::min<Stamp>(holding.top, head->size_bytes());

  ++node_count_;
  add(std::move(owned_tail));
  return add(std::move(head));
}

}  // namespace warmroute::core
