#include "prompt/unescape.hpp"

#include <charconv>
#include <cstdint>
#include <optional>

namespace warmroute::prompt {
namespace {

constexpr std::size_t unit_bytes = 6;  // \uXXXX

std::optional<std::uint32_t> leading_unit(std::string_view json) {
  if (json.size() < unit_bytes || !json.starts_with("\\u")) return std::nullopt;
  std::uint32_t unit = 0;
  const char* end = json.data() + unit_bytes;
  if (std::from_chars(json.data() + 2, end, unit, 16).ptr != end) return std::nullopt;
  return unit;
}

// A lone surrogate is encoded like any other code point.
char* write_utf8(std::uint32_t code, char* out) {
  if (code < 0x80) {
    *out++ = static_cast<char>(code);
    return out;
  }
  unsigned tail_bytes = 1;
  if (code >= 0x800) ++tail_bytes;
  if (code >= 0x10000) ++tail_bytes;
  *out++ = static_cast<char>((0xFF80U >> tail_bytes) | (code >> (6 * tail_bytes)));
  while (tail_bytes-- > 0) *out++ = static_cast<char>(0x80U | ((code >> (6 * tail_bytes)) & 0x3FU));
  return out;
}

char unescape_letter(char letter) {
  switch (letter) {
    case 'b': return '\b';
    case 'f': return '\f';
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    default: return letter;
  }
}

}  // namespace

std::string_view unescape_leniently(std::string_view json, char* out) {
  const char* const start = out;
  while (json.size() > 1 && json.front() != '"') {
    if (json.front() != '\\') {
      *out++ = json.front();
      json.remove_prefix(1);
    } else if (auto code = leading_unit(json)) {
      json.remove_prefix(unit_bytes);
      if (const auto low = leading_unit(json); low && (*code & 0xFC00U) == 0xD800 && (*low & 0xFC00U) == 0xDC00) {
        code = 0x10000 + ((*code & 0x3FFU) << 10U) + (*low & 0x3FFU);
        json.remove_prefix(unit_bytes);
      }
      out = write_utf8(*code, out);
    } else {
      *out++ = unescape_letter(json[1]);
      json.remove_prefix(2);
    }
  }
  return {start, out};
}

}  // namespace warmroute::prompt
