#include "wire/engine_build.hpp"

#include <simdjson.h>

#include <charconv>

namespace warmroute::wire {

Release read_release(std::string_view json) {
  const simdjson::padded_string padded(json);
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  std::string_view text;
  Release release{};
  if (parser.parse(padded).get(root) != simdjson::SUCCESS || root["version"].get(text) != simdjson::SUCCESS) {
    return release;
  }
  const char* at = text.data();
  const char* const end = text.data() + text.size();
  for (std::uint32_t& number : release) {
    at = std::from_chars(at, end, number).ptr;
    if (at == end || *at != '.') break;
    ++at;
  }
  return release;
}

}  // namespace warmroute::wire
