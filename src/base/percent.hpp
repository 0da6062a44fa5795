#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace warmroute {

// Undoes %XX escapes. A text with a stray % is taken as it is written.
std::string percent_decoded(std::string_view text);

// Escapes all but letters, digits, "-._~" and `also_kept`.
std::string percent_encoded(std::string_view text, const char* also_kept = "");

using Query = std::vector<std::pair<std::string, std::string>>;

// The decoded names and values behind a target's "?".
Query query_of(std::string_view target);

}  // namespace warmroute
