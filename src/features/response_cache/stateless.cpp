#include "features/response_cache/stateless.hpp"

#include <algorithm>
#include <span>

#include "prompt/message.hpp"
#include "wire/sse.hpp"

namespace warmroute::features {
namespace {

using prompt::keys;

constexpr auto prompt_members = keys(
    "messages", "prompt", "input", "inputs", "input_ids", "prompt_embeds", "suffix", "system", "instructions", "tools",
    "tool_choice", "parallel_tool_calls", "functions", "function_call", "documents", "add_generation_prompt",
    "continue_final_message", "truncation", "thinking_token_budget", "verbosity", "prediction");

constexpr auto decoding_members = keys(
    "temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "n", "best_of", "use_beam_search",
    "frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty", "repeat_last_n", "length_penalty",
    "logit_bias", "allowed_token_ids", "bad_words", "min_tokens", "n_predict", "ignore_eos", "stop", "stop_sequences",
    "stop_token_ids", "stop_regex", "response_format", "structured_outputs", "text", "json_schema", "regex", "ebnf",
    "grammar", "guided_json", "guided_regex", "guided_choice", "guided_grammar", "max_tool_calls");

constexpr auto reply_members =
    keys("stream_options", "stream_interval", "logprobs", "top_logprobs", "prompt_logprobs", "n_probs", "echo",
         "include", "include_reasoning", "separate_reasoning", "stream_reasoning", "reasoning_format",
         "include_stop_str_in_output", "no_stop_trim", "skip_special_tokens", "spaces_between_special_tokens",
         "return_token_ids", "return_tokens_as_token_ids");

constexpr auto bookkeeping_members = keys("user", "safety_identifier", "metadata", "service_tier", "priority",
                                          "prompt_cache_retention", "cache_prompt", "anthropic_version");

// The key's maker has seen that these are off.
constexpr auto switches = keys("store", "background", "dynatemp_range", "xtc_probability");

constexpr auto stateless_members =
    prompt::join(prompt::common_keys, prompt::template_keys, prompt::media_keys, prompt_members, decoding_members,
                 reply_members, bookkeeping_members, switches);

// They stand for members of the body, or name another engine or a stream that the engine keeps.
constexpr auto stateful_field_prefixes = keys("x-override-", "x-prefiller-", "x-encoder-", "x-conversation-id");

bool has_stateful_field(const net::Fields& fields) {
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const auto begins_name = [name = fields[index].name](std::string_view prefix) {
      return net::equals_ignoring_case(name.substr(0, prefix.size()), prefix);
    };
    if (std::ranges::any_of(stateful_field_prefixes, begins_name)) return true;
  }
  return false;
}

// Media that lies outside the request: behind a URL, in a stored file, or under a name that vLLM keeps.
bool refers_to_media(const prompt::Node& content) {
  // All of a node's descendants follow it in memory.
  return std::ranges::any_of(std::span(&content + 1, content.descendants), [](const prompt::Node& node) {
    if (node.kind != prompt::Kind::string || node.empty()) return false;
    return node.key == "uuid" || node.key == "file_id" ||
           (node.key.ends_with("url") && !node.text.starts_with("data:"));
  });
}

bool names_stored_thing(const prompt::Node& item) {
  if (item["type"].text == "item_reference") return true;
  if (item["type"].empty() && item["role"].empty() && !item["id"].empty()) return true;
  bool found = false;
  prompt::for_each_part(prompt::either(item["content"], item["output"]), [&found](const prompt::Node& part) {
    found = found || (part["type"].text != "tool_use" && refers_to_media(part));
  });
  return found;
}

bool has_nested_state(prompt::Api api, std::string_view body) {
  const bool responses = api == prompt::Api::responses;
  const auto occurs = [body](std::string_view sign) { return wire::contains(body, sign); };
  if (!responses && std::ranges::none_of(keys("url\"", "uuid\"", "file_id\""), occurs)) return false;
  prompt::JsonTree tree;
  if (!tree.parse(body, keys("messages", "input", "tools", "prompt"))) return true;
  for (const prompt::Node& item : tree[responses ? "input" : "messages"]) {
    if (names_stored_thing(item)) return true;
  }
  if (!responses) return false;
  for (const prompt::Node& tool : tree["tools"]) {
    const std::string_view type = tool["type"].text;
    if (type != "function" && type != "custom") return true;  // the engine runs it
  }
  return !tree["prompt"].empty();  // a stored template
}

}  // namespace

bool is_stateless(prompt::Api api, const net::Fields& fields, std::string_view body) {
  const auto is_harmless = [](std::string_view key, std::string_view value) {
    return value == "null" || std::ranges::find(stateless_members, key) != stateless_members.end();
  };
  return !has_stateful_field(fields) && prompt::JsonTree().visit_members(body, is_harmless) &&
         !has_nested_state(api, body);
}

}  // namespace warmroute::features
