#include "wire/json_text.hpp"

#include <algorithm>

#include "base/json.hpp"

namespace warmroute::wire {

bool needs_no_escapes(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

void append_json_string(std::string& out, std::string_view text) {
  if (needs_no_escapes(text)) {  // as nearly all of an access log's line
    out.append(1, '"').append(text) += '"';
  } else {
    out += Json(text).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  }
}

}  // namespace warmroute::wire
