#include "prompt/options.hpp"

#include "prompt/escapes.hpp"
#include "prompt/json_hashing.hpp"

namespace warmroute::prompt {
namespace {

// Of chats, Responses and Messages.
const Node& response_format_of(const JsonTree& body) {
  return either(body["response_format"], either(body["text"]["format"], body["output_config"]["format"]));
}

}  // namespace

void add_scope(const JsonTree& body, std::string_view cache_name, BlockBuilder& out) {
  const Node& model = body["model"];
  if (cache_name.empty() || cache_name == model.text) {
    add_option("model", model, out);
  } else {
    const std::string name = escaped(cache_name);
    add_option("model", {.text = name, .kind = Kind::string}, out);
  }
  add_options(body, cache_keys, out);
  if (!body["truncate_prompt_tokens"].empty()) add_options(body, keys("truncation_side"), out);
}

bool has_other_arguments(const Node& arguments) {
  for (const Node& each : arguments) {
    if (each.key != "enable_thinking" && each.key != "thinking" && each.key != "reasoning_effort") return true;
  }
  return false;
}

void add_template_options(const JsonTree& body, const TemplateOrder& order, BlockBuilder& out) {
  for_each_template_option(body, order,
                           [&out](std::string_view key, const Node& value) { add_option(key, value, out); });
  if (order.prints_response_format && response_format_of(body)["type"].text != "text") {
    add_option("response_format", response_format_of(body), out);
  }
}

void add_media_options(const JsonTree& body, BlockBuilder& out) {
  for (const std::string_view key : media_keys) {
    if (const Node& option = body[key]; is_set(option)) out.salt_media(chain(hash_bytes(key), digest(option)));
  }
}

bool may_skip_cache(const JsonTree& body) {
  if (std::ranges::any_of(skipping_keys, [&body](std::string_view key) { return is_set(body[key]); })) return true;
  // An echo then has the prompt's log-probabilities, as a chat's always does on vLLM.
  if (is_set(body["echo"]) && (!body["logprobs"].empty() || !body["messages"].empty())) return true;
  const std::string_view slot = body["id_slot"].text;
  return body["cache_prompt"].text == "false" || (!slot.empty() && !slot.starts_with('-'));
}

}  // namespace warmroute::prompt
