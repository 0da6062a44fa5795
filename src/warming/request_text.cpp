#include "warming/request_text.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

namespace warmroute::warming {
namespace {

using Json = nlohmann::ordered_json;  // templates write tools in the order given
using prompt::Api;

constexpr int depth_max = 64;

// They shape the answer or name the caller, and leave the prompt's tokens alone.
constexpr std::array dropped_keys{
    "stream",   "stream_options",    "n",      "best_of",         "min_tokens", "n_predict",
    "logprobs", "top_logprobs",      "echo",   "prompt_logprobs", "request_id", "max_completion_tokens",
    "rid",      "background",        "store",  "response_format", "user",       "prompt_cache_key",
    "metadata", "safety_identifier", "suffix", "prediction",      "id_slot",    "kv_transfer_params"};

struct Dialect {
  std::string_view path;
  const char* prompt_key;
  const char* limit_key;
};

Dialect dialect_of(Api api) {
  switch (api) {
    case Api::completions: return {"/v1/completions", "prompt", "max_tokens"};
    case Api::messages: return {"/v1/messages", "messages", "max_tokens"};
    case Api::responses: return {"/v1/responses", "input", "max_output_tokens"};
    default: return {"/v1/chat/completions", "messages", "max_tokens"};
  }
}

// Copying and writing JSON recurse, so deep nesting is refused.
Json parsed(std::string_view body) {
  bool too_deep = false;
  const auto watch_depth = [&too_deep](int depth, Json::parse_event_t, const Json&) {
    too_deep = too_deep || depth > depth_max;
    return !too_deep;
  };
  Json json = Json::parse(body, watch_depth, /*allow_exceptions=*/false);
  return too_deep ? Json() : json;
}

Fingerprint read_json(Api api, const Json& json) {
  const std::string text = json.dump() + std::string(prompt::padding_bytes, ' ');
  return prompt::Reader().read(api, std::string_view(text).substr(0, text.size() - prompt::padding_bytes));
}

// Templates want a user to have spoken last, and with that turn in place the text before it is rendered as usual.
void end_with_user(Json& turns) {
  if (!turns.is_array()) return;
  if (!turns.empty() && turns.back().contains("role") && turns.back()["role"] == "user") return;
  turns.push_back({{"role", "user"}, {"content", "."}});
}

SharedRequest request_of(Api api, Json json, std::vector<Block> prefix) {
  const Dialect dialect = dialect_of(api);
  for (const char* key : dropped_keys) json.erase(key);
  json[dialect.limit_key] = 1;
  if (api == Api::responses) json["store"] = false;
  if (api != Api::completions) end_with_user(json[dialect.prompt_key]);
  Request request{
      .path = dialect.path, .body = json.dump(), .prompt = read_json(api, json), .prefix = std::move(prefix)};
  if (std::ranges::count(request.prompt.blocks, request.prefix.back()) == 0) return nullptr;
  return std::make_shared<const Request>(std::move(request));
}

// Shortens a list or a text to the least that `enough` accepts.
void shorten(Json& value, const auto& enough) {
  if (!value.is_array() && !value.is_string()) return;
  const Json whole = value;
  const auto cut_to = [&](std::size_t size) {
    if (whole.is_array()) {
      value = Json::array_t(whole.begin(), whole.begin() + static_cast<std::ptrdiff_t>(size));
      return;
    }
    const auto& text = whole.get_ref<const std::string&>();
    while (size < text.size() && (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80U) ++size;
    value = text.substr(0, size);
  };
  std::size_t too_few = 0;
  std::size_t size = whole.is_array() ? whole.size() : whole.get_ref<const std::string&>().size();
  while (size > too_few + 1) {
    const std::size_t middle = too_few + ((size - too_few) / 2);
    cut_to(middle);
    (enough() ? size : too_few) = middle;
  }
  cut_to(size);
}

// The list or text in which a value ends.
Json* last_within(Json& value) {
  if (value.is_array()) return value.empty() ? nullptr : &value.back();
  for (const char* key : {"content", "text"}) {
    if (value.contains(key)) return &value[key];
  }
  return nullptr;
}

Api declared_api(const Json& json) {
  if (json.contains("system")) return Api::messages;
  if (json.contains("input") || json.contains("instructions")) return Api::responses;
  return json.contains("prompt") ? Api::completions : Api::chat;
}

}  // namespace

Result<SharedRequest> declared_request(std::string_view body) {
  Json json = parsed(body);
  if (!json.is_object()) return Error{"a prefix must be written as a request: a JSON object in UTF-8"};
  const Api api = declared_api(json);
  // A system text alone is no request, so it gets a turn, whose one block is no part of the prefix.
  const char* prompt_key = dialect_of(api).prompt_key;
  const bool lacks_turns = json[prompt_key].empty();
  if (lacks_turns) end_with_user(json[prompt_key] = Json::array());
  Fingerprint prompt = read_json(api, json);
  if (lacks_turns && !prompt.blocks.empty()) prompt.blocks.pop_back();
  auto request = prompt.blocks.empty() ? nullptr : request_of(api, std::move(json), std::move(prompt.blocks));
  if (!request) return Error{"a prefix needs a prompt: a list of messages, or a prompt, system or instructions text"};
  return request;
}

SharedRequest found_request(Api api, std::string_view body, Block end) {
  Json json = parsed(body);
  const char* prompt_key = dialect_of(api).prompt_key;
  if (!json.is_object() || !json.contains(prompt_key)) return nullptr;
  std::vector<Block> prefix = read_json(api, json).blocks;
  const auto last = std::ranges::find(prefix, end);
  if (last == prefix.end()) return nullptr;
  prefix.erase(last + 1, prefix.end());

  const auto enough = [&] { return std::ranges::count(read_json(api, json).blocks, end) > 0; };
  for (Json* part = &json[prompt_key]; part != nullptr; part = last_within(*part)) shorten(*part, enough);
  return request_of(api, std::move(json), std::move(prefix));
}

}  // namespace warmroute::warming
