#pragma once

#include <string>
#include <string_view>

namespace warmroute::wire {

// Whether it is printable ASCII that reads the same between quotes.
bool needs_no_escapes(std::string_view text);

// Appends `text` as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& out, std::string_view text);

inline std::string json_string(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

}  // namespace warmroute::wire
