#pragma once

#include <array>
#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <span>
#include <vector>

#include "base/fingerprint.hpp"
#include "base/time.hpp"
#include "core/index/recency_stack.hpp"
#include "core/types.hpp"

namespace warmroute::core {

// One replica's copy of one node.
struct Holding {
  ReplicaId replica = 0;
  std::uint32_t pins = 0;          // requests in flight there that contain it
  Stamp top = 0;                   // its place in that replica's shadow cache, while it is not pinned
  std::uint32_t output_bytes = 0;  // the reply that the engine keeps behind it
  std::uint8_t copies = 0;         // the most pins at once, which is how many slots have computed it
  bool computed = false;           // false until some request has got through its prefill
};

// A run of blocks in which no two prompts have parted.
struct Node : boost::intrusive::list_base_hook<> {
  Hash key = 0;
  Node* parent = nullptr;
  std::vector<Block> blocks;
  Hash last_hash = 0;  // most prompts pass all its blocks, and this spares fetching them
  std::uint32_t start_bytes = 0;
  std::uint32_t end_bytes = 0;
  std::uint32_t children = 0;
  std::uint32_t in_flight = 0;  // over all replicas
  Time first_ready_at;          // when the first copy's prefill should end
  Time ended_at;                // of the last request whose prompt ended here
  double heat = 0;              // recent requests through here, as of request number heated_at
  std::uint64_t heated_at = 0;
  boost::container::small_vector<Holding, 2> holdings;

  [[nodiscard]] std::uint32_t size_bytes() const { return end_bytes - start_bytes; }
};

// A node, and how much of it a prompt shares.
struct Step {
  Node* node = nullptr;
  std::uint32_t blocks = 0;
  std::uint32_t end_bytes = 0;
};

// A radix tree over chains of block hashes. The work for a prompt grows with its forks, not with its length.
class PrefixTree {
 public:
  PrefixTree() = default;
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;
  ~PrefixTree() = default;

  // The known part of a prompt, root first.
  void find(std::span<const Block> blocks, std::vector<Step>& path) const;
  // Adds the rest, given what find() has just returned. The result stays the prompt's last node through later splits.
  Node& insert(std::span<const Block> blocks, std::span<const Step> path);
  // Erases a node without children.
  void erase(Node& leaf);

  static std::vector<Block> blocks_to(const Node& last);

  static constexpr std::size_t table_count = 256;
  template <class Visit>
  void for_each_in_table(std::size_t table, Visit visit) const {
    for (const auto& entry : tables_.at(table)) visit(*entry.second);
  }

  [[nodiscard]] std::size_t node_count() const { return node_count_; }
  [[nodiscard]] std::size_t block_count() const { return block_count_; }

 private:
  // Hashes are chained, so a node's first one is enough to find it. One table would stall for long as it grew.
  using Table = boost::unordered_flat_map<Hash, std::unique_ptr<Node>>;

  Table& table_for(const Node& node) { return tables_.at(node.key % table_count); }
  Node& add(std::unique_ptr<Node> node);
  Node& split(Node& tail, std::size_t head_blocks);

  std::array<Table, table_count> tables_;
  std::size_t node_count_ = 0;
  std::size_t block_count_ = 0;
};

}  // namespace warmroute::core
