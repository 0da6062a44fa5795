#include "config/warm_prefix.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace warmroute::config {
namespace {

using RequestJson = nlohmann::ordered_json;

// Their values are text, even where YAML would see a number.
constexpr std::array<std::string_view, 10> text_keys{"model",  "content",      "text",  "prompt", "name",
                                                     "system", "instructions", "input", "role",   "description"};

RequestJson json_of(const Node& node) {
  RequestJson json;
  switch (node.kind) {
    case Node::Kind::null: break;
    case Node::Kind::scalar:
      if (!node.quoted && std::ranges::count(text_keys, node.key) == 0) {
        json = RequestJson::parse(node.text, nullptr, /*allow_exceptions=*/false);
      }
      if (!json.is_number() && !json.is_boolean()) json = node.text;
      break;
    case Node::Kind::list:
      json = RequestJson::array();
      for (const Node& item : node.children) json.push_back(json_of(item));
      break;
    case Node::Kind::map:
      json = RequestJson::object();
      for (const Node& entry : node.children) json[entry.key] = json_of(entry);
      break;
  }
  return json;
}

bool has_prompt(const RequestJson& request) {
  const auto has = [&](const char* key) {
    return request.contains(key) && !request[key].empty() && request[key] != "";
  };
  const auto is_message = [](const RequestJson& each) { return each.contains("role"); };
  if (has("messages")) return request["messages"].is_array() && std::ranges::all_of(request["messages"], is_message);
  return has("prompt") || has("system") || has("instructions") || has("input");
}

}  // namespace

Type<std::string> warm_prefix() {
  const Shape shape{.expected = "a request"};
  return {.shape = shape, .read = [shape](const Node& node, std::string& body, const Reading& reading) {
            const RequestJson request = json_of(node);
            if (!has_prompt(request)) {
              reject(node, shape, reading,
                     "a prefix to keep warm is a request with a prompt, like "
                     "{model: llama, messages: [{role: system, content: \"You are ...\"}]}");
              return;
            }
            body = request.dump(-1, ' ', false, RequestJson::error_handler_t::replace);
          }};
}

}  // namespace warmroute::config
