#include "wire/model_list.hpp"

#include <fmt/core.h>
#include <simdjson.h>

#include <map>
#include <set>

#include "wire/json_text.hpp"

namespace warmroute::wire {
namespace {

constexpr std::size_t body_bytes_max = std::size_t{4} << 20U;
constexpr std::size_t depth_max = 32;

Result<simdjson::dom::array> parse_entries(simdjson::dom::parser& parser, std::string_view body) {
  if (body.size() > body_bytes_max) {
    return Error{fmt::format("the model list is larger than {} MiB", body_bytes_max >> 20U)};
  }
  const simdjson::padded_string padded(body);
  simdjson::dom::element root;
  auto error = parser.allocate(body.size(), depth_max);
  if (error == simdjson::SUCCESS) error = parser.parse(padded).get(root);
  if (error == simdjson::DEPTH_ERROR) return Error{fmt::format("the model list is nested over {} deep", depth_max)};
  if (error != simdjson::SUCCESS) return Error{"the model list is not JSON; check that the URL is an engine's"};
  simdjson::dom::array entries;
  if (root["data"].get(entries) != simdjson::SUCCESS) {
    return Error{R"(the model list has no "data" array; check that the engine serves OpenAI's API)"};
  }
  return entries;
}

// Empty unless the value can be a model's name.
std::string_view name_of(simdjson::simdjson_result<simdjson::dom::element> value) {
  std::string_view name;
  return value.get(name) == simdjson::SUCCESS && name.size() <= model_name_bytes_max ? name : std::string_view{};
}

std::vector<std::string> aliases_of(simdjson::dom::element entry, std::string_view id) {
  std::vector<std::string> aliases;
  // SGLang's clients name an adapter after its base model.
  if (const auto base = name_of(entry["parent"]); !base.empty()) aliases.push_back(fmt::format("{}:{}", base, id));
  simdjson::dom::array listed;
  if (entry["aliases"].get(listed) != simdjson::SUCCESS) return aliases;
  for (simdjson::dom::element alias : listed) {
    const std::string_view name = name_of(simdjson::dom::element(alias));
    if (!name.empty() && name != id) aliases.emplace_back(name);
  }
  return aliases;
}

}  // namespace

Result<std::vector<ModelEntry>> parse_model_list(std::string_view body) {
  simdjson::dom::parser parser;
  const auto entries = parse_entries(parser, body);
  if (!entries) return entries.error();

  std::vector<ModelEntry> models;
  std::set<std::string_view> ids;
  std::map<std::pair<std::string_view, std::uint64_t>, std::string_view> roots;
  std::size_t names = 0;
  for (const simdjson::dom::element entry : *entries) {
    const std::string_view id = name_of(entry["id"]);
    if (id.empty() || !ids.insert(id).second) continue;
    models.push_back(
        {std::string(id), aliases_of(entry, id), simdjson::minify(entry), std::string(name_of(entry["owned_by"]))});
    if (entry["max_model_len"].get(models.back().context_tokens) != simdjson::SUCCESS) models.back().context_tokens = 0;
    ModelEntry& model = models.back();
    model.parent = name_of(entry["parent"]);
    // Old releases of vLLM give an adapter its model's root and no parent, but no length either.
    if (const auto root = name_of(entry["root"]); !root.empty() && model.parent.empty() && model.context_tokens > 0) {
      const auto [first, is_new] = roots.try_emplace({root, model.context_tokens}, id);
      if (!is_new) model.same_as = first->second;
    }
    names += 1 + models.back().aliases.size();
    if (names > model_names_max) return Error{fmt::format("the model list has over {} names", model_names_max)};
  }
  return models;
}

std::string own_model_json(std::string_view id) {
  return R"({"id":)" + json_string(id) + R"(,"object":"model","created":0,"owned_by":"warmroute"})";
}

std::string model_list_body(std::span<const ModelEntry> models) {
  std::string body = R"({"object":"list","data":[)";
  for (const ModelEntry& model : models) {
    if (&model != models.data()) body += ',';
    body += model.json.empty() ? own_model_json(model.id) : model.json;
  }
  return body + "]}";
}

}  // namespace warmroute::wire
