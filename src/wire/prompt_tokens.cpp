#include "wire/prompt_tokens.hpp"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <limits>

#include "wire/json_text.hpp"

namespace warmroute::wire {

std::vector<std::uint32_t> read_token_ids(std::string_view json) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (parser.parse(json.data(), json.size()).get(root) != simdjson::SUCCESS) return {};
  for (const char* pointer : {"/token_ids", "/tokens", "/prompt/0", "/prompt"}) {
    simdjson::dom::array list;
    if (root.at_pointer(pointer).get(list) != simdjson::SUCCESS) continue;
    std::vector<std::uint32_t> ids;
    ids.reserve(list.size());
    for (const simdjson::dom::element element : list) {
      std::uint64_t id = 0;
      if (element.get(id) != simdjson::SUCCESS || id > std::numeric_limits<std::uint32_t>::max()) return {};
      ids.push_back(static_cast<std::uint32_t>(id));
    }
    return ids;
  }
  return {};
}

std::string opening_request(std::string_view body) {
  simdjson::dom::parser parser;
  simdjson::dom::object root;
  simdjson::dom::array messages;
  if (parser.parse(body.data(), body.size()).get(root) != simdjson::SUCCESS) return "";
  if (root["messages"].get(messages) != simdjson::SUCCESS) return "";
  std::string request = R"({"messages":[)";
  std::size_t kept = 0;
  for (const simdjson::dom::element message : messages) {
    std::string_view role;
    if (message["role"].get(role) != simdjson::SUCCESS || (role != "system" && role != "developer")) break;
    request.append(simdjson::minify(message)).append(",");
    ++kept;
  }
  if (kept == 0 || kept == messages.size()) return "";
  request += R"({"role":"user","content":"~"}])";
  for (const auto [key, value] : root) {
    if (key != "messages") request.append(",").append(json_string(key)).append(":").append(simdjson::minify(value));
  }
  return request + "}";
}

// Inside a string a closing quote would be escaped, so no prompt's text is taken for one of these.
bool has_hidden_cache_keys(std::string_view body) {
  constexpr std::array<std::string_view, 7> names{R"("cache_salt")", R"("extra_key")", R"("image_url")",
                                                  R"("video_url")",  R"("audio_url")", R"("input_audio")",
                                                  R"(_embeds")"};
  return std::ranges::any_of(names,
                             [body](std::string_view name) { return body.find(name) != std::string_view::npos; });
}

}  // namespace warmroute::wire
