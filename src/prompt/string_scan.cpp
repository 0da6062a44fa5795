#include "prompt/string_scan.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace warmroute::prompt {
namespace {

const char* find_byte(const char* at, const char* end, char byte) {
  const void* found = std::memchr(at, byte, static_cast<std::size_t>(end - at));
  return found == nullptr ? end : static_cast<const char*>(found);
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): each caller has a portable loop too

// All ones in each of the 32 bytes from `at` that equals `byte`.
[[gnu::target("avx2")]] __m256i matches_of(char byte, const char* at) {
  return _mm256_cmpeq_epi8(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at)), _mm256_set1_epi8(byte));
}

[[gnu::target("avx2")]] std::uint32_t bits_of(__m256i matches) {
  return static_cast<std::uint32_t>(_mm256_movemask_epi8(matches));
}

// NOLINTEND(portability-simd-intrinsics)

constexpr int window_bytes = 32;

[[gnu::target("avx2")]] StringEnd find_string_end_avx2(const char* start, const char* end) {
  __m256i needless{};
  for (const char* at = start; at < end; at += window_bytes) {
    const __m256i after_backslash = matches_of('\\', at - 1);
    needless |= after_backslash & (matches_of('u', at) | matches_of('/', at));
    // A quote after just one backslash is text. After more, they have to be counted.
    std::uint32_t quotes = bits_of(matches_of('"', at) & ~(after_backslash & ~matches_of('\\', at - 2)));
    for (; quotes != 0; quotes &= quotes - 1) {
      const char* const quote = at + std::countr_zero(quotes);
      if (quote >= end || !is_escaped(quote, start))
        return {.quote = std::min(quote, end), .plain = bits_of(needless) == 0};
    }
  }
  return {.quote = end};
}

[[gnu::target("avx2")]] const char* find_needless_escape_avx2(const char* at, const char* end) {
  for (; at < end; at += window_bytes) {
    const std::uint32_t found = bits_of(matches_of('\\', at) & (matches_of('u', at + 1) | matches_of('/', at + 1)));
    if (found != 0) return std::min(at + std::countr_zero(found), end);
  }
  return end;
}
#endif

}  // namespace

StringEnd find_string_end(const char* start, const char* end) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return find_string_end_avx2(start, end);
#endif
  const char* quote = find_byte(start, end, '"');
  while (quote != end && is_escaped(quote, start)) quote = find_byte(quote + 1, end, '"');
  return {.quote = quote, .plain = false};
}

const char* find_needless_escape(const char* at, const char* end) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return find_needless_escape_avx2(at, end);
#endif
  at = find_byte(at, end, '\\');
  while (at != end && at[1] != 'u' && at[1] != '/') at = find_byte(at + 1, end, '\\');
  return at;
}

bool is_escaped(const char* at, const char* start) {
  const char* first = at;
  while (first != start && first[-1] == '\\') --first;
  return (at - first) % 2 == 1;
}

}  // namespace warmroute::prompt
