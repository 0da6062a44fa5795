#include "config/warm_prefix.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "config/salts.hpp"

namespace warmroute::config {
namespace {

using RequestJson = nlohmann::ordered_json;

// Their values are text, even where YAML would see a number.
constexpr std::array<std::string_view, 11> text_keys{"tenant", "model",        "content", "text", "prompt",     "name",
                                                     "system", "instructions", "input",   "role", "description"};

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
    if (!request.contains(key)) return false;
    const auto& value = request[key];
    return value.is_string() ? !value.template get_ref<const std::string&>().empty() : !value.empty();
  };
  const auto is_message = [](const RequestJson& each) { return each.contains("role"); };
  if (has("messages")) return request["messages"].is_array() && std::ranges::all_of(request["messages"], is_message);
  return has("prompt") || has("system") || has("instructions") || has("input");
}

}  // namespace

Type<std::string> warm_prefix() {
  const Shape shape{.kind = Shape::Kind::request, .expected = "a request"};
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

Result<std::string> salted_prefix(const std::string& body, const Pool& pool, const std::vector<Tenant>& tenants) {
  RequestJson request = RequestJson::parse(body, nullptr, /*allow_exceptions=*/false);
  if (!request.is_object() || (tenants.empty() && !request.contains("tenant"))) return body;
  const auto tenant = std::ranges::find_if(tenants, [&](const Tenant& each) { return request["tenant"] == each.name; });
  if (tenant == tenants.end()) {
    return Error{tenants.empty() ? "the prefix names a tenant, but there are none"
                                 : "each tenant has its own cache, so a prefix needs \"tenant\" with a tenant's name"};
  }
  if (!pool.send_cache_salt) return Error{"a tenant's prefix cannot be kept warm with send_cache_salt: false"};
  request.erase("tenant");
  RequestJson& salt = request["cache_salt"];
  if (!salt.is_null() && !salt.is_string()) return Error{"a prefix's cache_salt must be a string"};
  salt = engine_salt(*tenant, salt.is_null() ? "" : salt.get<std::string>());
  return request.dump();
}

void salt_prefixes(Settings& settings, const Node& root, Mistakes& mistakes) {
  for (std::size_t p = 0; p < settings.pools.size(); ++p) {
    Pool& pool = settings.pools[p];
    const Node& node = root.find("pools")->children[p];
    if (!settings.tenants.empty() && !pool.send_cache_salt && pool.keep_warm == KeepWarm::automatic) {
      mistakes.add(node.place, "with tenants, keep_warm: auto needs send_cache_salt: true");
    }
    for (std::size_t i = 0; i < pool.warm.size(); ++i) {
      auto salted = salted_prefix(pool.warm[i], pool, settings.tenants);
      if (salted) {
        pool.warm[i] = std::move(*salted);
      } else {
        mistakes.add(node.find("warm")->children[i].place, salted.error().message);
      }
    }
  }
}

}  // namespace warmroute::config
