#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <span>
#include <vector>

#include "lab/sim/workload.hpp"

namespace warmroute::sim {

struct TraceBlock {
  std::uint64_t id = 0;
  std::uint32_t size = 1;  // tokens or bytes: only the proportions within a prompt count
  bool ends_message = false;
};

// All prompts of a trace as one tree, which stores a shared prefix once. A run of blocks within which no two prompts
// part becomes one segment, so a long prompt is cheap to simulate.
class TraceTree {
 public:
  using NodeId = std::uint32_t;

  // A block keeps the token count that it got first; new ones share what is left of `tokens`. Gives the prompt's end.
  NodeId add(std::span<const TraceBlock> blocks, std::uint32_t tokens);

  // If a later prompt continues this one with a message of about `tokens`, that is the answer, sent back as history.
  // Gives its end, or 0. Call it after the last `add`.
  NodeId find_answer(NodeId prompt, std::uint32_t tokens);

  // Call it once, before asking for segments.
  void merge_runs();

  [[nodiscard]] Segment segment_ending_at(NodeId end) const;
  [[nodiscard]] std::vector<Segment> segments_up_to(NodeId end) const;

 private:
  struct Node {
    Hash hash = 0;
    NodeId before = 0;  // the parent; after merge_runs, the end of the segment before
    NodeId first_child = 0;
    std::uint32_t end_tokens = 0;
    bool ends_message = false;
    bool ends_segment = false;
  };

  std::vector<Node> nodes_{{.ends_segment = true}};  // the root first, and parents before their children
  boost::unordered_flat_map<Hash, NodeId> by_hash_;
};

}  // namespace warmroute::sim
