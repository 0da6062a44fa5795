#include "prompt/splice.hpp"

#include "prompt/format.hpp"

namespace warmroute::prompt {

Splice replacing(std::string_view part, std::string_view body, std::string text) {
  return {.offset = static_cast<std::size_t>(part.data() - body.data()),
          .replaced_bytes = part.size(),
          .text = std::move(text)};
}

Splice appending_member(std::string_view object, std::string_view body, const std::string& member) {
  const std::size_t last = object.find_last_not_of(" \t\r\n", object.rfind('}') - 1);
  return replacing(object.substr(last + 1, 0), body, (object[last] == '{' ? "" : ",") + member);
}

std::optional<Splice> splice_to_set(std::string_view body, std::string_view key, const std::string& json) {
  JsonTree tree;
  std::array<std::string_view, 1> found;
  if (!tree.locate(body, keys(key), found) || found[0] == json) return std::nullopt;
  if (!found[0].empty()) return replacing(found[0], body, json);
  return appending_member(body, body, '"' + std::string(key) + "\":" + json);
}

std::optional<Splice> splice_to_remove(std::string_view body, std::string_view key) {
  std::string_view member;
  const bool read = JsonTree().visit_members(body, [&](std::string_view name, std::string_view value) {
    if (name == key) member = std::string_view(name.data() - 1, value.data() + value.size());
    return true;
  });
  if (!read || member.empty()) return std::nullopt;
  auto start = static_cast<std::size_t>(member.data() - body.data());
  std::size_t end = start + member.size();
  const std::size_t before = body.find_last_of("{,", start);
  const std::size_t after = body.find_first_of(",}", end);
  if (body[before] == ',') {
    start = before;
  } else if (body[after] == ',') {
    end = after + 1;
  }
  return replacing(body.substr(start, end - start), body, "");
}

}  // namespace warmroute::prompt
