#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/hash.hpp"

namespace warmroute {

// Prompts are measured in bytes of text, because tokenising is too slow for the request path. A token id, a message's
// framing and a piece of media each count as the text that would cost as much at this nominal rate.
inline constexpr std::uint32_t nominal_bytes_per_token = 4;

// A stretch of a prompt. Its hash covers everything before it too, so equal hashes mean equal prefixes.
struct Block {
  Hash hash = 0;
  std::uint32_t end_bytes = 0;  // from the start of the prompt; grows with every block

  bool operator==(const Block&) const = default;
};

// All that routing knows of a request. It holds no prompt text.
struct Fingerprint {
  std::string model;
  std::vector<Block> blocks;            // empty when the prompt could not be read
  std::uint32_t size_bytes = 0;         // the whole prompt, so at least the last block's end
  std::uint32_t body_bytes = 0;         // the memory that the request holds while it waits
  std::uint32_t output_tokens_max = 0;  // 0 for no limit
  bool token_ids = false;               // the size is exact at the nominal rate
  bool sized = false;                   // it was read, but only for its size
  bool stream = false;
  bool is_plain_text = false;       // no media, stored history or engine's tool adds tokens to it
  bool may_skip_cache = false;      // it has media or an option for which an engine may find or count no hit
  bool may_split = false;           // between replicas for which a handover is optional
  bool may_split_rooms = false;     // between those that require one
  bool is_prefill_leg = false;      // of a request that is split
  std::uint16_t choices = 0;        // the answers that may each reach the limit on output; 0 if unknown
  Hash head_hash = 0;               // the key of the prefix-hash policy; filled in only for that policy
  Hash hint = 0;                    // the client's name for its session, with the model; 0 if it gave none
  Hash continues = 0;               // the id of the stored response or conversation that it builds on; 0 for none
  Hash pinned_to = 0;               // the key of the one replica that can serve it; 0 for any
  Hash tenant = 0;                  // the hash of its tenant's name; 0 for none
  std::vector<Hash> token_marks{};  // of a prompt of token ids; filled in only for a pool with KV events
  std::vector<Hash> subset{};       // the sorted keys of the replicas that it may go to; empty for all

  [[nodiscard]] bool is_confined() const { return pinned_to != 0 || !subset.empty(); }

  // Narrows the subset. False, and it stays as it was, if no replica would be left.
  [[nodiscard]] bool confine_to(std::vector<Hash> keys) {
    std::erase_if(keys, [this](Hash key) { return !subset.empty() && !std::ranges::binary_search(subset, key); });
    if (keys.empty()) return false;
    std::ranges::sort(keys);
    subset = std::move(keys);
    return true;
  }

  [[nodiscard]] Fingerprint without_blocks() const {
    return {.model = model,
            .size_bytes = size_bytes,
            .body_bytes = body_bytes,
            .output_tokens_max = output_tokens_max,
            .token_ids = token_ids,
            .sized = sized,
            .stream = stream,
            .is_plain_text = is_plain_text,
            .may_skip_cache = may_skip_cache,
            .may_split = may_split,
            .may_split_rooms = may_split_rooms,
            .is_prefill_leg = is_prefill_leg,
            .choices = choices,
            .head_hash = head_hash,
            .hint = hint,
            .continues = continues,
            .pinned_to = pinned_to,
            .tenant = tenant,
            .subset = subset};
  }
};

}  // namespace warmroute
