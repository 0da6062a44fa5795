#include "core/index/prefix_index.hpp"

#include <algorithm>
#include <cmath>

#include "base/prefetch.hpp"
#include "core/index/prefix_tree.hpp"

namespace warmroute::core {
namespace {

// A node's table slot and the allocator's headers.
constexpr std::size_t node_overhead_bytes = 96;
// Clean-up is spread over requests. Each adds at most two nodes.
constexpr int nodes_swept_per_request = 4;
constexpr std::uint64_t requests_per_hand_move = 8;
constexpr int nodes_per_hand_move = 128;
constexpr int nodes_evicted_per_request_max = 512;
constexpr std::uint32_t copies_max = 255;
// Traffic shares look back this far, and are played down until a shorter stretch of traffic has been seen.
constexpr double heat_requests_per_replica = 32;
constexpr double heat_requests_per_replica_min = 4;

template <class NodeType>
auto* holding_of(NodeType& node, ReplicaId replica) {
  const auto found = std::ranges::find(node.holdings, replica, &Holding::replica);
  return found == node.holdings.end() ? nullptr : &*found;
}

Parting parting_after(const Step& step) {
  if (step.end_bytes < step.node->end_bytes) return Parting::new_fork;
  return step.node->children > 1 ? Parting::old_fork : Parting::at_end;
}

// The last block of the earlier prompt may have been an unfinished one.
bool is_sequel(const Step& last, std::span<const Block> blocks) {
  const Node& node = *last.node;
  return node.children == 0 && node.in_flight == 0 && node.ended_at != Time() &&
         last.blocks + 1 >= node.blocks.size() && blocks.back().end_bytes > node.end_bytes;
}

}  // namespace

// A node is in `idle_` exactly while no request contains it. Releases go from leaf to root, so a node always stands
// behind its children there, and the oldest is a leaf.
class PrefixIndex::State {
 public:
  explicit State(std::size_t budget_bytes) : bytes_max(budget_bytes) {}

  const Match& match(std::span<const Block> blocks) {
    expect_sweep();
    tree_.find(blocks, path_);
    match_.stretches.clear();
    match_.reach.assign(caches.size(), {});
    for (const Step& step : path_) {
      const Node& node = *step.node;
      const bool whole = step.end_bytes == node.end_bytes;
      const std::uint32_t branches = whole ? node.children : 1;
      match_.stretches.push_back({.end_bytes = step.end_bytes,
                                  .in_flight = node.in_flight,
                                  .branches = branches,
                                  .traffic_share = branches > 1 ? traffic_share(node) : 0,
                                  .first_ready_at = node.first_ready_at});
      for (const Holding& holding : node.holdings) extend(match_.reach[holding.replica], holding, step);
    }
    const bool extends = !path_.empty() && is_sequel(path_.back(), blocks);
    match_.extends = extends ? std::optional(path_.back().node->ended_at) : std::nullopt;
    return match_;
  }

  Reach match_on(std::span<const Block> blocks, ReplicaId replica) {
    tree_.find(blocks, path_);
    Reach reach;
    for (const Step& step : path_) {
      if (const Holding* holding = holding_of(*step.node, replica)) extend(reach, *holding, step);
    }
    return reach;
  }

  [[nodiscard]] std::uint32_t held_anywhere() const {
    return std::ranges::max(match_.reach, {}, &Reach::held_bytes).held_bytes;
  }

  [[nodiscard]] Footprint footprint(ReplicaId replica) const {
    using SpanState = Footprint::State;
    const ShadowCache& cache = caches[replica];
    Footprint footprint;
    Stamp next_top = 0;  // of a node that was stored together with the one before
    for (const Step& step : path_) {
      const Holding* holding = holding_of(*step.node, replica);
      if (holding == nullptr || (holding->pins == 0 && !cache.remembers(holding->top))) break;
      const bool pinned = holding->pins > 0;
      const Stamp top = pinned ? 0 : holding->top;
      if (!footprint.spans.empty() && top == next_top) {
        footprint.spans.back().end_bytes = step.end_bytes;
      } else {
        const auto stored = cache.is_stale(top) ? SpanState::stale : SpanState::stored;
        footprint.spans.push_back({.start_bytes = step.node->start_bytes,
                                   .end_bytes = step.end_bytes,
                                   .depth_bytes = pinned ? 0 : cache.depth_of(top),
                                   .state = pinned ? SpanState::pinned : stored});
      }
      next_top = pinned ? 0 : top - step.node->size_bytes();
      footprint.parting = parting_after(step);
    }
    return footprint;
  }

  [[nodiscard]] std::uint32_t running_bytes(ReplicaId replica) const {
    std::uint32_t bytes = 0;
    for (const Step& step : path_) {
      const Holding* holding = holding_of(*step.node, replica);
      if (holding == nullptr || holding->pins == 0) break;
      bytes = step.end_bytes;
    }
    return bytes;
  }

  Node* pin(std::span<const Block> blocks, ReplicaId replica, Time ready_at, std::uint32_t held_anywhere) {
    if (blocks.empty()) return nullptr;
    Node& last = insert(blocks);
    all_heat_ = (all_heat_ * cooling(1)) + 1;
    for (Node* node = &last; node != nullptr; node = node->parent) {
      if (node->is_linked()) unlink(*node);
      ++node->in_flight;
      if (node->start_bytes >= held_anywhere) node->first_ready_at = ready_at;
      if (node->children > 1) warm_up(*node);
      pin_holding(*node, replica);
    }
    caches[replica].settle();
    sweep();
    evict();
    return &last;
  }

  void store(std::span<const Block> blocks, std::span<const ReplicaId> replicas, std::uint32_t output_bytes, Time now) {
    for (Node* node = &insert(blocks); node != nullptr; node = node->parent, output_bytes = 0) {
      if (node->is_linked()) unlink(*node);
      idle_.push_back(*node);
      const std::uint64_t bytes = node->size_bytes();
      for (const ReplicaId replica : replicas) {
        Holding& holding = ensure_holding(*node, replica);
        caches[replica].withdraw(holding.top, bytes + std::exchange(holding.output_bytes, output_bytes));
        holding.top = caches[replica].store(bytes + output_bytes, now);
      }
    }
    for (const ReplicaId replica : replicas) caches[replica].settle();
    sweep();
    evict();
  }

  void release(const Pin& pin, bool computed, std::uint32_t output_bytes, Time now) {
    ShadowCache& cache = caches[pin.replica];
    if (computed) pin.last->ended_at = now;
    for (Node* node = pin.last; node != nullptr; node = node->parent, output_bytes = 0) {
      if (--node->in_flight == 0) idle_.push_back(*node);
      Holding& holding = *holding_of(*node, pin.replica);
      holding.computed = holding.computed || computed;
      if (computed) node->first_ready_at = {};
      if (--holding.pins > 0) {
        cache.unshare(node->size_bytes());
        continue;
      }
      cache.unpin(node->size_bytes());
      holding.output_bytes = output_bytes;
      holding.top = holding.computed ? cache.store(std::uint64_t{node->size_bytes()} + output_bytes, now) : 0;
    }
    if (!computed) take_back(*pin.last);
    cache.settle();
    evict();
  }

  [[nodiscard]] std::size_t size_bytes() const {
    // A vector of holdings may be half empty.
    return (tree_.node_count() * (sizeof(Node) + node_overhead_bytes)) + (tree_.block_count() * sizeof(Block)) +
           (holding_count_ * 2 * sizeof(Holding));
  }

  void export_part(std::size_t part, std::vector<SavedIndex::Run>& runs) const {
    static_assert(SavedIndex::parts == PrefixTree::table_count);
    tree_.for_each_in_table(part, [&](const Node& node) {
      std::vector<SavedIndex::Copy> copies;
      for (const Holding& holding : node.holdings) {
        const bool pinned = holding.pins > 0;
        if (!pinned && caches[holding.replica].held_bytes(holding.top, node.size_bytes()) == 0) continue;
        copies.push_back({.replica = holding.replica,
                          .recency = pinned ? ~Stamp{0} : holding.top,
                          .output_bytes = holding.output_bytes});
      }
      if (copies.empty()) return;
      const Hash follows = node.parent == nullptr ? 0 : node.parent->blocks.back().hash;
      runs.push_back({.follows = follows, .blocks = node.blocks, .copies = std::move(copies)});
    });
  }

  std::vector<ShadowCache> caches;
  std::size_t bytes_max;

 private:
  void extend(Reach& reach, const Holding& holding, const Step& step) const {
    const std::uint32_t start_bytes = step.node->start_bytes;
    if (reach.hoped_bytes != start_bytes) return;
    const ShadowCache& cache = caches[holding.replica];
    const std::uint32_t bytes = step.end_bytes - start_bytes;
    const bool pinned = holding.pins > 0;
    const bool out_of_reach = cache.slots() > 0 && pinned && holding.pins >= holding.copies;
    if (reach.held_bytes == start_bytes && !out_of_reach)
      reach.held_bytes += pinned ? bytes : cache.held_bytes(holding.top, bytes);
    reach.hoped_bytes += pinned ? bytes : cache.hoped_bytes(holding.top, bytes);
  }

  Node& insert(std::span<const Block> blocks) {
    if (!path_.empty() && path_.back().end_bytes < path_.back().node->end_bytes) {
      holding_count_ += path_.back().node->holdings.size();  // the split copies them
    }
    ++requests_;
    return tree_.insert(blocks, path_);
  }

  Holding& ensure_holding(Node& node, ReplicaId replica) {
    if (Holding* holding = holding_of(node, replica)) return *holding;
    ++holding_count_;
    return node.holdings.emplace_back(Holding{.replica = replica});
  }

  void pin_holding(Node& node, ReplicaId replica) {
    Holding* holding = &ensure_holding(node, replica);
    ShadowCache& cache = caches[replica];
    if (++holding->pins > holding->copies && holding->copies < std::min(cache.slots(), copies_max)) ++holding->copies;
    if (holding->pins > 1) {
      cache.share(node.size_bytes());
      return;
    }
    holding->computed = cache.held_bytes(holding->top, node.size_bytes()) == node.size_bytes();
    cache.withdraw(holding->top, std::uint64_t{node.size_bytes()} + holding->output_bytes);
    cache.pin(node.size_bytes());
  }

  [[nodiscard]] double cooling(std::uint64_t requests) const {
    return std::exp(-static_cast<double>(requests) / (heat_requests_per_replica * static_cast<double>(caches.size())));
  }

  void warm_up(Node& node) const {
    node.heat = (node.heat * cooling(requests_ - node.heated_at)) + 1;
    node.heated_at = requests_;
  }

  [[nodiscard]] double traffic_share(const Node& node) const {
    const double heat_min = heat_requests_per_replica_min * static_cast<double>(caches.size());
    return node.heat * cooling(requests_ - node.heated_at) / std::max(all_heat_, heat_min);
  }

  // A prompt that was never computed must not make its prefix look popular.
  void take_back(Node& last) {
    all_heat_ = std::max(0.0, all_heat_ - 1);
    for (Node* node = &last; node != nullptr; node = node->parent) {
      if (node->children > 1) node->heat = std::max(0.0, node->heat - 1);
    }
    for (Node* node = &last; node != nullptr && node->in_flight == 0;) {
      Node* parent = node->parent;
      if (!drop_if_forgotten(*node)) break;
      node = parent;
    }
  }

  void unlink(Node& node) {
    const auto place = idle_.iterator_to(node);
    if (hand_ == place) ++hand_;
    idle_.erase(place);
  }

  void erase(Node& leaf) {
    unlink(leaf);
    holding_count_ -= leaf.holdings.size();
    tree_.erase(leaf);
  }

  // What the next sweep frees has lain untouched for long. Each call also fetches a node for the calls after it.
  [[gnu::always_inline]] void expect_sweep() const {
    if (idle_.size() < 2) return;
    const Node& oldest = idle_.front();
    prefetch(oldest.blocks.data(), 1);
    prefetch(oldest.parent, oldest.parent == nullptr ? 0 : sizeof(Node));
    prefetch(&*std::next(idle_.begin()), sizeof(Node));
  }

  // Drops what every replica has forgotten. That is nearly always the oldest. When an idle replica's memories stand in
  // the way, a hand goes round the rest.
  void sweep() {
    int dropped = 0;
    while (dropped < nodes_swept_per_request && !idle_.empty() && drop_if_forgotten(idle_.front())) ++dropped;
    if (requests_ % requests_per_hand_move != 0) return;
    for (int count = 0; count < nodes_per_hand_move && !idle_.empty(); ++count) {
      if (hand_ == idle_.end()) hand_ = idle_.begin();
      // It goes on while it finds something, and is cheap while it does not.
      if (!drop_if_forgotten(*hand_++) && count >= nodes_swept_per_request) return;
    }
  }

  bool drop_if_forgotten(Node& node) {
    const auto forgotten = std::ranges::remove_if(
        node.holdings, [this](const Holding& holding) { return !caches[holding.replica].remembers(holding.top); });
    holding_count_ -= forgotten.size();
    node.holdings.erase(forgotten.begin(), forgotten.end());
    if (!node.holdings.empty() || node.children > 0) return false;
    erase(node);
    return true;
  }

  void evict() {
    for (int count = 0; count < nodes_evicted_per_request_max && size_bytes() > bytes_max && !idle_.empty(); ++count) {
      erase(idle_.front());
    }
  }

  PrefixTree tree_;
  boost::intrusive::list<Node> idle_;  // least recently used first
  boost::intrusive::list<Node>::iterator hand_ = idle_.end();
  std::size_t holding_count_ = 0;
  std::uint64_t requests_ = 0;
  double all_heat_ = 0;
  std::vector<Step> path_;
  Match match_;
};

PrefixIndex::PrefixIndex(std::size_t bytes_max) : state_(std::make_unique<State>(bytes_max)) {}
PrefixIndex::~PrefixIndex() = default;

void PrefixIndex::reserve_replicas(std::size_t count) { state_->caches.resize(std::max(count, state_->caches.size())); }

ShadowCache& PrefixIndex::cache(ReplicaId replica) { return state_->caches[replica]; }
const ShadowCache& PrefixIndex::cache(ReplicaId replica) const { return state_->caches[replica]; }

const Match& PrefixIndex::match(std::span<const Block> blocks) { return state_->match(blocks); }

Reach PrefixIndex::match_on(std::span<const Block> blocks, ReplicaId replica) {
  return state_->match_on(blocks, replica);
}

Footprint PrefixIndex::footprint(ReplicaId replica) const { return state_->footprint(replica); }

std::uint32_t PrefixIndex::running_bytes(ReplicaId replica) const { return state_->running_bytes(replica); }

PrefixIndex::Pin PrefixIndex::pin(std::span<const Block> blocks, ReplicaId replica, Time ready_at) {
  return pin(blocks, replica, ready_at, blocks.empty() ? 0 : state_->held_anywhere());
}

PrefixIndex::Pin PrefixIndex::pin(std::span<const Block> blocks, ReplicaId replica, Time ready_at,
                                  std::uint32_t held_anywhere_bytes) {
  return {.last = state_->pin(blocks, replica, ready_at, held_anywhere_bytes), .replica = replica};
}

void PrefixIndex::store(std::span<const Block> blocks, std::span<const ReplicaId> replicas, std::uint32_t output_bytes,
                        Time now) {
  if (!blocks.empty()) state_->store(blocks, replicas, output_bytes, now);
}

void PrefixIndex::release(const Pin& pin, bool computed, std::uint32_t output_bytes, Time now) {
  if (pin.last != nullptr) state_->release(pin, computed, output_bytes, now);
}

std::vector<Block> PrefixIndex::blocks_of(const Pin& pin) {
  return pin.last == nullptr ? std::vector<Block>() : PrefixTree::blocks_to(*pin.last);
}

void PrefixIndex::export_part(std::size_t part, std::vector<SavedIndex::Run>& runs) const {
  state_->export_part(part, runs);
}

void PrefixIndex::set_bytes_max(std::size_t bytes_max) { state_->bytes_max = bytes_max; }

std::size_t PrefixIndex::size_bytes() const { return state_->size_bytes(); }

}  // namespace warmroute::core
