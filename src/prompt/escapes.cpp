#include "prompt/escapes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace warmroute::prompt {
namespace {

constexpr std::ptrdiff_t unit_bytes = 6;  // \uXXXX
constexpr std::ptrdiff_t window_bytes = 32;
constexpr std::string_view escape_letters = "\"\\bfnrt";
constexpr std::string_view escaped_bytes = "\"\\\b\f\n\r\t";

// A bit for each byte of the window at which "\u" or "\/" begins. Reads one byte more.
std::uint32_t needless_escapes(const char* window) {
  std::uint32_t found = 0;
#ifdef __SSE2__
  // NOLINTBEGIN(portability-simd-intrinsics): the portable loop is below
  for (unsigned half = 0; half < window_bytes; half += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(window + half));
    const __m128i next = _mm_loadu_si128(reinterpret_cast<const __m128i*>(window + half + 1));
    const __m128i letter = _mm_cmpeq_epi8(next, _mm_set1_epi8('u')) | _mm_cmpeq_epi8(next, _mm_set1_epi8('/'));
    found |= static_cast<std::uint32_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')) & letter)) << half;
  }
  // NOLINTEND(portability-simd-intrinsics)
#else
  for (unsigned at = 0; at < window_bytes; ++at) {
    found |= static_cast<std::uint32_t>(window[at] == '\\' && (window[at + 1] == 'u' || window[at + 1] == '/')) << at;
  }
#endif
  return found;
}

// Whether this backslash is the second of a pair. `start` is not inside an escape.
bool is_escaped(const char* backslash, const char* start) {
  const char* first = backslash;
  while (first != start && first[-1] == '\\') --first;
  return (backslash - first) % 2 == 1;
}

constexpr std::uint32_t not_hex = 0x10000;
constexpr auto hex_values = [] {
  std::array<std::uint32_t, 256> values{};
  values.fill(not_hex);
  for (std::uint32_t digit = 0; digit < 16; ++digit) {
    values.at(static_cast<unsigned char>("0123456789abcdef"[digit])) = digit;
    values.at(static_cast<unsigned char>("0123456789ABCDEF"[digit])) = digit;
  }
  return values;
}();

// At least not_hex unless a \uXXXX stands here.
std::uint32_t unit_at(const char* at, const char* end) {
  if (end - at < unit_bytes || at[0] != '\\' || at[1] != 'u') return not_hex;
  const auto digit = [at](int index) { return hex_values.at(static_cast<unsigned char>(at[index])); };
  return (digit(2) << 12U) | (digit(3) << 8U) | (digit(4) << 4U) | digit(5);
}

char* write_plainly(std::uint32_t code, char* out) {
  if (code < 0x80) {
    const auto kind = escaped_bytes.find(static_cast<char>(code));
    if (kind != std::string_view::npos) *out++ = '\\';
    *out++ = kind == std::string_view::npos ? static_cast<char>(code) : escape_letters[kind];
    return out;
  }
  unsigned tail_bytes = 1;
  if (code >= 0x800) ++tail_bytes;
  if (code >= 0x10000) ++tail_bytes;
  *out++ = static_cast<char>((0xFF80U >> tail_bytes) | (code >> (6 * tail_bytes)));
  while (tail_bytes-- > 0) *out++ = static_cast<char>(0x80U | ((code >> (6 * tail_bytes)) & 0x3FU));
  return out;
}

// Rewrites the "\/" at `at`, or the run of "\uXXXX" that begins there.
void respell(const char*& at, const char* end, char*& out) {
  std::uint32_t code = unit_at(at, end);
  if (code >= not_hex) {
    *out++ = at[1];
    at += 2;
  }
  for (; code < not_hex; code = unit_at(at, end)) {
    at += unit_bytes;
    if ((code & 0xFC00U) == 0xD800 && (unit_at(at, end) & ~0x3FFU) == 0xDC00) {
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit_at(at, end) & 0x3FFU);
      at += unit_bytes;
    }
    out = write_plainly(code, out);
  }
}

}  // namespace

std::string_view plain_spelling(std::string_view json, char* out) {
  const char* const end = json.data() + json.size();
  const char* at = json.data();
  while (at < end && needless_escapes(at) == 0) at += window_bytes;
  if (at >= end) return json;

  const char* const start = out;
  out = std::copy(json.data(), at, out);
  while (at < end) {
    std::memcpy(out, at, window_bytes);
    const std::uint32_t found = needless_escapes(at);
    // A branch, not arithmetic: it lets the next window load before this one is compared.
    if (found == 0 && end - at >= window_bytes) {
      at += window_bytes;
      out += window_bytes;
      continue;
    }
    const auto plain_bytes = std::min<std::ptrdiff_t>(std::countr_zero(found), end - at);
    at += plain_bytes;
    out += plain_bytes;
    if (end - at < 2 || is_escaped(at, json.data())) {
      if (at < end) *out++ = *at++;
    } else {
      respell(at, end, out);
    }
  }
  return {start, out};
}

std::string unescaped(std::string_view plain) {
  std::string text;
  for (auto backslash = plain.find('\\'); backslash < plain.size() - 1 && !plain.empty();
       backslash = plain.find('\\')) {
    const auto kind = escape_letters.find(plain[backslash + 1]);
    text.append(plain.substr(0, backslash)) +=
        kind == std::string_view::npos ? plain[backslash + 1] : escaped_bytes[kind];
    plain.remove_prefix(backslash + 2);
  }
  return text.append(plain);
}

}  // namespace warmroute::prompt
