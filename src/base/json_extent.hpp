#pragma once

#include <cstddef>
#include <string_view>

namespace warmroute {

// The length of `text` up to the end of its first JSON object, or 0 if that is not closed.
constexpr std::size_t object_bytes(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (text[at] == '\\') ++at;
    } else if (text[at] == '{') {
      ++depth;
    } else if (text[at] == '}' && --depth == 0) {
      return at + 1;
    }
  }
  return 0;
}

}  // namespace warmroute
