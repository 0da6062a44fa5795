#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/fingerprint.hpp"
#include "core/types.hpp"

namespace warmroute::core {

// A Router's estimates of its replicas' caches, in a form that can outlive it.
struct SavedIndex {
  // The index is copied in this many parts, and may change between them.
  static constexpr std::size_t parts = 256;

  struct Cache {
    Hash replica_key = 0;
    double learned_capacity_tokens = 0;  // 0 unless it was learned
    double bytes_per_token = nominal_bytes_per_token;
    std::optional<double> engine_started_at;
    std::optional<std::uint64_t> reported_tokens;
  };

  struct Copy {
    ReplicaId replica = 0;
    std::uint64_t recency = 0;  // greater is newer
    std::uint32_t output_bytes = 0;
  };

  // A stretch of prompt, and who holds it.
  struct Run {
    Hash follows = 0;  // the hash of the block before it, or 0 at a prompt's start
    std::vector<Block> blocks;
    std::vector<Copy> copies;
  };

  std::vector<Cache> caches;  // by replica id
  std::vector<Run> runs;
};

}  // namespace warmroute::core
