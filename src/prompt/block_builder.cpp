#include "prompt/block_builder.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace warmroute::prompt {
namespace {

// From 1 MiB on, each doubling of the prompt adds only this many full blocks.
constexpr std::uint64_t blocks_per_doubling = 2048;

// After this many blocks, a short message no longer ends one.
constexpr std::size_t short_blocks_max = 8192;

std::uint64_t block_bytes_at(std::uint64_t offset_bytes) {
  if (offset_bytes < BlockBuilder::block_bytes_min * blocks_per_doubling) return BlockBuilder::block_bytes_min;
  return std::max<std::uint64_t>(BlockBuilder::block_bytes_min, std::bit_floor(offset_bytes) / blocks_per_doubling);
}

// XXH3 has a long warm-up from 241 bytes on, so the usual block is quicker in two halves of a known size.
[[gnu::flatten]] Hash hash_piece(std::string_view piece) {
  constexpr std::size_t half = BlockBuilder::block_bytes_min / 2;
  if (piece.size() != 2 * half) return hash_bytes(piece);
  return XXH3_64bits(piece.data(), half) + (3 * XXH3_64bits(piece.data() + half, half));
}

}  // namespace

std::uint32_t clamp_size(std::uint64_t bytes) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(bytes, std::numeric_limits<std::uint32_t>::max()));
}

void BlockBuilder::reset() {
  auto blocks = std::move(blocks_);
  blocks.clear();
  *this = {};
  blocks_ = std::move(blocks);
}

[[gnu::flatten]] void BlockBuilder::add_text(std::string_view text) {
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, room_bytes_);
    text.remove_prefix(piece.size());
    mark(hash_piece(piece), piece.size());
    room_bytes_ -= piece.size();
    if (room_bytes_ == 0) end_block();
  }
}

void BlockBuilder::add_media(Hash hash) {
  set_opaque();
  set_may_skip_cache();
  token_ids_ = false;
  close();
  mark(hash + media_salt_, media_bytes);
  close();
}

std::uint64_t BlockBuilder::take_back_size() {
  blocks_.clear();
  block_start_bytes_ = 0;
  room_bytes_ = block_bytes_min;
  return std::exchange(size_bytes_, 0);
}

void BlockBuilder::close() {
  if (blocks_.size() < short_blocks_max || size_bytes_ - block_start_bytes_ >= block_bytes_at(size_bytes_)) end_block();
}

void BlockBuilder::end_block() {
  if (clamp_size(size_bytes_) > block_start_bytes_) {
    Block& block = blocks_.emplace_back();
    block.hash = hash_;
    block.end_bytes = clamp_size(size_bytes_);
  }
  block_start_bytes_ = size_bytes_;
  room_bytes_ = block_bytes_at(size_bytes_);
}

void BlockBuilder::finish(Fingerprint& fingerprint) {
  end_block();
  if (size_bytes_ + unhashed_bytes_ == 0) return;
  fingerprint.blocks = blocks_;
  fingerprint.size_bytes = clamp_size(size_bytes_ + unhashed_bytes_);
  fingerprint.sized = blocks_.empty();
  fingerprint.token_ids = token_ids_;
  fingerprint.is_plain_text = !opaque_;
  fingerprint.may_skip_cache = may_skip_cache_;
}

}  // namespace warmroute::prompt
