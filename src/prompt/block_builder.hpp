#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/fingerprint.hpp"

namespace warmroute::prompt {

// Cuts a prompt into chained blocks. Where a block ends depends only on what came before it, so prompts with a common
// prefix have common blocks. Text is hashed where it lies.
class BlockBuilder {
 public:
  static constexpr std::uint32_t block_bytes_min = 256;
  static constexpr std::uint32_t message_framing_bytes = 4 * nominal_bytes_per_token;
  static constexpr std::uint32_t media_bytes = 1000 * nominal_bytes_per_token;

  void reset();

  // Changes every later hash, and adds the weight of what is not text.
  void mark(Hash hash, std::uint64_t weight_bytes = 0) {
    hash_ = chain(hash_, hash);
    size_bytes_ += weight_bytes;
  }

  void add_text(std::string_view text);
  void add_media(Hash hash);
  // Changes the hashes of all later media.
  void salt_media(Hash hash) { media_salt_ += hash; }

  // Keeps the hash of all that was added since the start, and takes back its blocks. Returns its size.
  std::uint64_t take_back_size();

  // Ends the block at a place where prompts are likely to part, such as the end of a message.
  void close();

  // Counts towards the size and belongs to no block, as the later prompts of a batch do.
  void add_unhashed(std::uint64_t bytes) { unhashed_bytes_ += bytes; }

  void set_token_ids() { token_ids_ = true; }
  // The prompt has a part whose size says nothing of its tokens.
  void set_opaque() { opaque_ = true; }
  void set_may_skip_cache() { may_skip_cache_ = true; }

  // Leaves the fingerprint as it is if the prompt was empty.
  void finish(Fingerprint& fingerprint);

 private:
  void end_block();

  std::vector<Block> blocks_;
  Hash hash_ = 0;
  Hash media_salt_ = 0;
  std::uint64_t size_bytes_ = 0;
  std::uint64_t unhashed_bytes_ = 0;
  std::uint64_t block_start_bytes_ = 0;
  std::size_t room_bytes_ = block_bytes_min;  // for text, in the open block
  bool token_ids_ = false;
  bool opaque_ = false;
  bool may_skip_cache_ = false;
};

// Sizes stop at the most that a fingerprint can hold.
std::uint32_t clamp_size(std::uint64_t bytes);

}  // namespace warmroute::prompt
