#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lab/sim/chunk.hpp"

namespace warmroute::emulator {

using TokenId = std::uint64_t;

// A request's prompt and output, with all that KV events tell of them.
struct Sequence {
  std::vector<sim::Chunk> pages;
  std::vector<TokenId> ids;    // listed only for events, or where the request asks
  std::string adapter;         // the model, unless it is the first
  std::size_t adapter_id = 0;  // its place among the models
  std::string salt;
};

}  // namespace warmroute::emulator
