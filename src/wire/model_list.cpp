#include "wire/model_list.hpp"

#include <fmt/core.h>

#include <map>
#include <set>
#include <tuple>

#include "base/json.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"

namespace warmroute::wire {
namespace {

constexpr std::size_t body_bytes_max = std::size_t{4} << 20U;

// Empty unless the value can be a model's name.
std::string name_of(JsonView value) {
  auto name = value.text();
  return name && name->size() <= model_name_bytes_max ? std::move(*name) : std::string();
}

ModelEntry read_entry(JsonView json) {
  const JsonObject entry(json);
  ModelEntry model{.id = name_of(entry["id"]),
                   .json = std::string(json.json),
                   .owner = name_of(entry["owned_by"]),
                   .context_tokens = entry["max_model_len"].number<std::uint64_t>().value_or(0),
                   .parent = name_of(entry["parent"])};
  // SGLang's clients name an adapter after its base model.
  if (!model.parent.empty()) model.aliases.push_back(model.parent + ':' + model.id);
  std::ignore = entry["aliases"].for_each([&model](JsonView alias) {
    if (auto name = name_of(alias); !name.empty() && name != model.id) model.aliases.push_back(std::move(name));
  });
  return model;
}

}  // namespace

Result<std::vector<ModelEntry>> parse_model_list(std::string_view body) {
  if (body.size() > body_bytes_max) {
    return Error{fmt::format("the model list is larger than {} MiB", body_bytes_max >> 20U)};
  }
  const JsonObject list(body);
  if (!list) return Error{"the model list is not JSON, or no object; check that the URL is an engine's"};

  std::vector<ModelEntry> models;
  std::set<std::string> ids;
  std::map<std::pair<std::string, std::uint64_t>, std::string> roots;
  std::size_t names = 0;
  const bool listed = list["data"].for_each([&](JsonView entry) {
    if (names > model_names_max || !entry.json.starts_with('{')) return;
    ModelEntry model = read_entry(entry);
    if (model.id.empty() || !ids.insert(model.id).second) return;
    // Old releases of vLLM give an adapter its model's root and no parent, but no length either.
    const bool is_base = model.parent.empty() && model.context_tokens > 0;
    if (const auto root = is_base ? name_of(JsonObject(entry)["root"]) : ""; !root.empty()) {
      const auto [first, is_new] = roots.try_emplace({root, model.context_tokens}, model.id);
      if (!is_new) model.same_as = first->second;
    }
    names += 1 + model.aliases.size();
    models.push_back(std::move(model));
  });
  if (!listed) return Error{R"(the model list has no "data" array; check that the engine serves OpenAI's API)"};
  if (names > model_names_max) return Error{fmt::format("the model list has over {} names", model_names_max)};
  return models;
}

std::string own_model_json(std::string_view id) {
  return R"({"id":)" + json_string(id) + R"(,"object":"model","created":0,"owned_by":"warmroute"})";
}

// Checked here, because lists are polled far more often than clients ask for them.
std::string model_json(const ModelEntry& model) {
  return parse_json(model.json).is_object() ? model.json : own_model_json(model.id);
}

std::string model_list_body(std::span<const ModelEntry> models) {
  std::string body = R"({"object":"list","data":[)";
  for (const ModelEntry& model : models) {
    if (&model != models.data()) body += ',';
    body += model_json(model);
  }
  return body + "]}";
}

}  // namespace warmroute::wire
