#include "engines/answers.hpp"

#include <charconv>

#include "engines/document.hpp"

namespace warmroute::engines {

bool read_flag(std::string_view json, std::string_view key) {
  const Document answer(json);
  bool value = false;
  return answer.root()[key].get(value) == simdjson::SUCCESS && value;
}

Release read_release(std::string_view json) {
  const Document answer(json);
  std::string_view text;
  Release release{};
  if (answer.root()["version"].get(text) != simdjson::SUCCESS) return release;
  const char* at = text.data();
  const char* const end = text.data() + text.size();
  for (std::uint32_t& number : release) {
    at = std::from_chars(at, end, number).ptr;
    if (at == end || *at != '.') break;
    ++at;
  }
  return release;
}

}  // namespace warmroute::engines
