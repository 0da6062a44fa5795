#pragma once

#include <cstdint>

#include "base/hash.hpp"

namespace warmroute::sim {

// A run of one or more tokens. Its hash covers its length and everything before it. Two sequences share cache only
// through equal chunks, so a chunk must end wherever sequences may part.
struct Chunk {
  Hash hash = 0;
  std::uint32_t tokens = 0;

  bool operator==(const Chunk&) const = default;
};

}  // namespace warmroute::sim
