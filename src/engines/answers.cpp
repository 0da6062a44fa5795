#include "engines/answers.hpp"

#include <charconv>

#include "base/json.hpp"

namespace warmroute::engines {

bool read_flag(std::string_view json, std::string_view key) {
  return json_as<bool>(json_at(parse_json(json), key)).value_or(false);
}

std::optional<std::uint32_t> positive(const Json& value) {
  const auto number = json_as<std::uint32_t>(value);
  return number == 0U ? std::nullopt : number;
}

Release read_release(std::string_view json) {
  const Json answer = parse_json(json);
  const auto text = json_as<std::string_view>(json_at(answer, "version")).value_or("");
  Release release{};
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
