#pragma once

#include <cstdint>
#include <span>

#include "base/hash.hpp"

namespace warmroute::sim {

// A run of one or more tokens. Its hash covers its length and everything before it. Two sequences share cache only
// through equal chunks, so a chunk must end wherever sequences may part.
struct Chunk {
  Hash hash = 0;
  std::uint32_t tokens = 0;

  bool operator==(const Chunk&) const = default;
};

inline std::uint32_t tokens_in(std::span<const Chunk> chunks) {
  std::uint32_t tokens = 0;
  for (const Chunk& chunk : chunks) tokens += chunk.tokens;
  return tokens;
}

}  // namespace warmroute::sim
