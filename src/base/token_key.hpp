#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/hash.hpp"

// A prefix of tokens has one key, whatever the engine's block size and hash. The key is a polynomial, so that of a
// stretch can be worked out before its beginning is known, and joined to it later.
namespace warmroute {

// Prompts are compared with caches at every so many tokens. The keys there are their marks.
inline constexpr std::uint32_t mark_tokens = 16;

inline constexpr Hash token_key_radix = 0x9e3779b97f4a7c15U;

constexpr Hash extend_key(Hash key, std::uint32_t token) { return (key * token_key_radix) + scramble(token + 1ULL); }

// A salted prompt's keys go on from this, as though the salt were its head.
inline Hash salt_key(std::string_view salt) { return salt.empty() ? 0 : chain(0, hash_bytes(salt)); }

// `key` is of what comes before the tokens.
constexpr Hash key_of(std::span<const std::uint32_t> tokens, Hash key = 0) {
  for (const std::uint32_t token : tokens) key = extend_key(key, token);
  return key;
}

constexpr Hash join_keys(Hash head, Hash tail, std::uint32_t tail_tokens) {
  for (Hash factor = token_key_radix; tail_tokens > 0; tail_tokens /= 2, factor *= factor) {
    if (tail_tokens % 2 == 1) head *= factor;
  }
  return head + tail;
}

inline std::vector<Hash> marks_of(std::span<const std::uint32_t> tokens, Hash key = 0) {
  std::vector<Hash> marks;
  marks.reserve(tokens.size() / mark_tokens);
  for (std::size_t count = 0; const std::uint32_t token : tokens) {
    key = extend_key(key, token);
    if (++count % mark_tokens == 0) marks.push_back(key);
  }
  return marks;
}

}  // namespace warmroute
