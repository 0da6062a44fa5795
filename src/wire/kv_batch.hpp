#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/kv_event.hpp"

namespace warmroute::wire {

struct KvBatch {
  // Each has either no tokens or exactly block_tokens for each hash, and either no extra keys or one for each hash.
  std::vector<KvEvent> events;
  std::uint64_t malformed = 0;  // a payload that cannot be read at all counts as one
  std::uint64_t of_unknown_type = 0;
};

// Reads the payload of one message of vLLM's or SGLang's KV-event feed, with its events as arrays or as maps.
KvBatch read_kv_batch(std::string_view payload);

}  // namespace warmroute::wire
