#include "wire/prompt_tokens.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>

#include "wire/json_text.hpp"
#include "wire/json_view.hpp"

namespace warmroute::wire {
namespace {

class ObjectText {
 public:
  void add(std::string_view key, std::string_view json) {
    text_.append(text_.empty() ? "" : ",").append(json_string(key)).append(":").append(json);
  }

  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] std::string json() const { return "{" + text_ + "}"; }

 private:
  std::string text_;
};

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// The first of these members that starts with `opening`, or is a batch whose first item does.
JsonView first_of(const JsonObject& object, std::initializer_list<std::string_view> keys, char opening) {
  for (const std::string_view key : keys) {
    for (const JsonView value : {object[key].first_item(), object[key]}) {
      if (value.json.starts_with(opening)) return value;
    }
  }
  return {};
}

// In one pass, since it is on the request's path. Empty unless all items are ids.
std::vector<std::uint32_t> ids_in(JsonView list) {
  if (!list.is_list()) return {};
  const char* const last = &list.json.back();
  const auto past_spaces = [last](const char* at) {
    return std::find_if(at, last, [](char c) { return static_cast<unsigned char>(c) > ' '; });
  };
  std::vector<std::uint32_t> ids;
  for (const char* at = list.json.data(); at != last;) {
    const auto [end, error] = std::from_chars(past_spaces(at + 1), last, ids.emplace_back());
    at = past_spaces(end);
    if (error != std::errc{} || (at != last && *at != ',')) return {};
  }
  return ids;
}

std::string tokenize_text_request(const JsonObject& request, const TokenizeRules& rules) {
  const JsonView text = first_of(request, {"prompt", "text"}, '"');
  if (!text.is_set()) return "";
  ObjectText out;
  out.add("prompt", text.json);
  for (const auto& [key, value] : request) {
    const bool matters = key == "model" || key == "add_special_tokens";
    if (matters && value.is_set() && !is_among(rules.left_out, key)) out.add(key, value.json);
  }
  return out.json();
}

// A later member of an object overrides an earlier one.
ObjectText template_arguments_of(const JsonObject& request, const TokenizeRules& rules) {
  ObjectText arguments;
  const auto effort = request["reasoning_effort"].text();
  if (effort && is_among(rules.template_arguments, "reasoning_effort")) {
    arguments.add("enable_thinking", *effort == "none" ? "false" : "true");
  }
  for (const auto& [key, value] : JsonObject(request["chat_template_kwargs"])) arguments.add(key, value.json);
  for (const auto& [key, value] : request) {
    if (is_among(rules.template_arguments, key) && value.is_set()) arguments.add(key, value.json);
  }
  return arguments;
}

std::string tokenize_chat_request(const JsonObject& request, const TokenizeRules& rules) {
  if (!request["messages"].is_set()) return "";
  ObjectText out;
  for (const auto& [key, value] : request) {
    const bool replaced = key == "chat_template_kwargs" || is_among(rules.template_arguments, key);
    const bool refused = key == "stream" || key == "stream_options" || key == "prompt";
    if (!replaced && !refused && !is_among(rules.left_out, key)) out.add(key, value.json);
  }
  const ObjectText arguments = template_arguments_of(request, rules);
  if (!arguments.empty()) out.add("chat_template_kwargs", arguments.json());
  return out.json();
}

bool is_system_message(JsonView message) {
  const auto role = JsonObject(message)["role"].text();
  return role == "system" || role == "developer";
}

}  // namespace

PromptScope read_prompt_scope(std::string_view body) {
  const JsonObject request(body);
  PromptScope scope{.ids = ids_in(first_of(request, {"token_ids", "input_ids", "prompt"}, '[')),
                    .salt = first_of(request, {"cache_salt"}, '"').text().value_or(""),
                    .adapter = first_of(request, {"lora_path"}, '"').text().value_or("")};
  scope.tokens_max = request["truncate_prompt_tokens"].number<std::uint64_t>().value_or(scope.tokens_max);
  return scope;
}

std::vector<std::uint32_t> read_token_ids(std::string_view json) {
  const JsonObject answer(json);
  return ids_in(answer["token_ids"].is_list() ? answer["token_ids"] : answer["tokens"]);
}

std::string tokenize_request(std::string_view body, PromptForm form, const TokenizeRules& rules) {
  if (form == PromptForm::plain) return tokenize_text_request(JsonObject(body), rules);
  return form == PromptForm::chat ? tokenize_chat_request(JsonObject(body), rules) : "";
}

std::string opening_request(std::string_view body, PromptForm form) {
  if (form == PromptForm::plain) return "";
  const JsonObject request(body);
  const std::string_view key = form == PromptForm::responses ? "input" : "messages";
  std::string messages;
  bool goes_on = false;
  const bool listed = request[key].for_each([&](JsonView message) {
    goes_on = goes_on || !is_system_message(message);
    if (!goes_on) messages.append(message.json).append(",");
  });
  const bool opens = !messages.empty() || request["tools"].first_item().is_set() || request["system"].is_set() ||
                     request["instructions"].is_set();
  if (!request[key].is_set() || (listed && !goes_on) || !opens) return "";
  ObjectText out;
  out.add(key, "[" + messages + R"({"role":"user","content":"~"}])");
  for (const auto& [name, value] : request) {
    if (name != key) out.add(name, value.json);
  }
  return out.json();
}

std::string detokenize_request(std::span<const std::uint32_t> ids) {
  return fmt::format(R"({{"tokens":[{}],"skip_special_tokens":false}})", fmt::join(ids, ","));
}

std::string retokenize_request(std::string_view answer) {
  const JsonObject parsed(answer);
  const JsonView text = first_of(parsed, {"prompt", "text"}, '"');
  return text.is_set() ? fmt::format(R"({{"prompt":{},"add_special_tokens":false}})", text.json) : "";
}

}  // namespace warmroute::wire
