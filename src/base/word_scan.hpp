#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace warmroute {

inline constexpr std::size_t word_bytes = sizeof(std::uint64_t);

// Where the first quote or backslash is among the eight bytes from `at`, or 8 if there is none.
inline std::size_t first_quote_or_backslash(const char* at) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, at, word_bytes);
  if constexpr (std::endian::native == std::endian::big) word = __builtin_bswap64(word);
  const auto first_zero = [](std::uint64_t bytes) { return (bytes - ones) & ~bytes & (ones << 7U); };
  return static_cast<std::size_t>(
             std::countr_zero(first_zero(word ^ (ones * '"')) | first_zero(word ^ (ones * '\\')))) /
         8;
}

}  // namespace warmroute
