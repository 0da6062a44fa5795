#include "core/saved_index.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/router.hpp"

namespace warmroute::core {
namespace {

using RunsByLastHash = std::unordered_map<Hash, const SavedIndex::Run*>;

// The prompt that ends with `last`, or nothing if a part is missing or out of order.
std::vector<Block> prompt_of(const SavedIndex::Run& last, const RunsByLastHash& runs) {
  std::vector<Block> blocks;
  for (const SavedIndex::Run* run = &last;;) {
    for (auto block = run->blocks.rbegin(); block != run->blocks.rend(); ++block) {
      if (block->end_bytes == 0 || (!blocks.empty() && block->end_bytes >= blocks.back().end_bytes)) return {};
      blocks.push_back(*block);
    }
    if (run->follows == 0) break;
    const auto before = runs.find(run->follows);
    if (before == runs.end()) return {};
    run = before->second;
  }
  std::ranges::reverse(blocks);
  return blocks;
}

}  // namespace

void Router::export_index(std::size_t part, SavedIndex& estimates) const {
  for (auto id = static_cast<ReplicaId>(estimates.caches.size()); id < fleet_.size(); ++id) {
    estimates.caches.push_back(fleet_[id].learner.save());
    if (fleet_[id].membership != Replica::Membership::removed) estimates.caches.back().replica_key = fleet_[id].key;
  }
  index_.export_part(part, estimates.runs);
}

// Each prompt is recorded as if it had just been served, oldest first, which rebuilds the order of eviction too.
void Router::import_index(const SavedIndex& estimates, Time now) {
  std::unordered_map<std::size_t, ReplicaId> ids;
  for (const ReplicaId id : fleet_.active()) {
    const auto saved = std::ranges::find(estimates.caches, fleet_[id].key, &SavedIndex::Cache::replica_key);
    if (saved == estimates.caches.end()) continue;
    ids[static_cast<std::size_t>(saved - estimates.caches.begin())] = id;
    fleet_[id].learner.restore(*saved, index_.cache(id));
  }
  if (ids.empty()) return;

  RunsByLastHash runs;
  std::vector<std::pair<const SavedIndex::Copy*, const SavedIndex::Run*>> copies;
  for (const auto& run : estimates.runs) {
    if (run.blocks.empty()) continue;
    runs.emplace(run.blocks.back().hash, &run);
    for (const auto& copy : run.copies) {
      if (ids.contains(copy.replica)) copies.emplace_back(&copy, &run);
    }
  }
  std::ranges::sort(copies, {}, [](const auto& entry) { return entry.first->recency; });
  for (const auto& [copy, run] : copies) {
    const auto blocks = prompt_of(*run, runs);
    index_.match(blocks);
    index_.release(index_.pin(blocks, ids[copy->replica], now), /*computed=*/true, copy->output_bytes, now);
  }
}

}  // namespace warmroute::core
