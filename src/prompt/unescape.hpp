#pragma once

#include <string_view>

namespace warmroute::prompt {

// Unescapes a JSON string that simdjson refuses, such as one cut in the middle of an emoji, so that the text before
// the flaw hashes as it would without it. `json` starts after the opening quote. Writes no more to `out` than it reads.
std::string_view unescape_leniently(std::string_view json, char* out);

}  // namespace warmroute::prompt
