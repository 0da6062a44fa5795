#include "prompt/escapes.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "prompt/string_scan.hpp"

namespace warmroute::prompt {
namespace {

constexpr std::ptrdiff_t unit_bytes = 6;  // \uXXXX
constexpr std::string_view escape_letters = "\"\\bfnrt";
constexpr std::string_view escaped_bytes = "\"\\\b\f\n\r\t";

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
  const char* at = find_needless_escape(json.data(), end);
  if (at == end) return json;

  const char* const start = out;
  out = std::copy(json.data(), at, out);
  while (at < end) {
    if (end - at < 2 || is_escaped(at, json.data())) {
      *out++ = *at++;
    } else {
      respell(at, end, out);
    }
    const char* const next = find_needless_escape(at, end);
    out = std::copy(std::exchange(at, next), next, out);
  }
  return {start, out};
}

std::string escaped(std::string_view text) {
  std::string plain;
  for (const char c : text) {
    const auto kind = escaped_bytes.find(c);
    if (kind != std::string_view::npos) plain += '\\';
    plain += kind == std::string_view::npos ? c : escape_letters[kind];
  }
  return plain;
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
