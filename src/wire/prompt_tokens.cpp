#include "wire/prompt_tokens.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "wire/json_text.hpp"

namespace warmroute::wire {
namespace {

using Element = simdjson::dom::element;
using Pointers = std::initializer_list<std::string_view>;

// Without members if the text is no JSON object.
class ParsedObject {
 public:
  explicit ParsedObject(std::string_view json)
      : valid_(parser_.parse(json.data(), json.size()).get(root_) == simdjson::SUCCESS) {}

  // The first of these that has the type.
  template <class Value>
  [[nodiscard]] std::optional<Value> first(Pointers pointers) const {
    for (const std::string_view pointer : pointers) {
      if (Value value{}; valid_ && root_.at_pointer(pointer).get(value) == simdjson::SUCCESS) return value;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool has(std::string_view pointer) const {
    const auto value = first<Element>({pointer});
    return value && !value->is_null();
  }

  template <class Visit>
  void for_each(Visit visit) const {
    if (!valid_) return;
    for (const auto [key, value] : root_) visit(key, value);
  }

 private:
  simdjson::dom::parser parser_;
  simdjson::dom::object root_;
  bool valid_;
};

class ObjectText {
 public:
  void add(std::string_view key, std::string_view json) {
    text_.append(text_.empty() ? "" : ",").append(json_string(key)).append(":").append(json);
  }
  void copy(std::string_view key, Element value) { add(key, simdjson::minify(value)); }

  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] std::string json() const { return "{" + text_ + "}"; }

 private:
  std::string text_;
};

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<std::uint32_t> ids_at(const ParsedObject& object, Pointers pointers) {
  const auto list = object.first<simdjson::dom::array>(pointers);
  if (!list) return {};
  std::vector<std::uint32_t> ids;
  ids.reserve(list->size());
  for (const Element element : *list) {
    std::uint64_t id = 0;
    if (element.get(id) != simdjson::SUCCESS || id > std::numeric_limits<std::uint32_t>::max()) return {};
    ids.push_back(static_cast<std::uint32_t>(id));
  }
  return ids;
}

std::string tokenize_text_request(const ParsedObject& request, const TokenizeRules& rules) {
  const auto text = request.first<std::string_view>({"/prompt", "/prompt/0", "/text", "/text/0"});
  if (!text) return "";
  ObjectText out;
  out.add("prompt", json_string(*text));
  request.for_each([&](std::string_view key, Element value) {
    const bool matters = key == "model" || key == "add_special_tokens";
    if (matters && !value.is_null() && !is_among(rules.left_out, key)) out.copy(key, value);
  });
  return out.json();
}

// A later member of an object overrides an earlier one.
ObjectText template_arguments_of(const ParsedObject& request, const TokenizeRules& rules) {
  ObjectText arguments;
  const auto effort = request.first<std::string_view>({"/reasoning_effort"});
  if (effort && is_among(rules.template_arguments, "reasoning_effort")) {
    arguments.add("enable_thinking", *effort == "none" ? "false" : "true");
  }
  if (const auto own = request.first<simdjson::dom::object>({"/chat_template_kwargs"})) {
    for (const auto [key, value] : *own) arguments.copy(key, value);
  }
  request.for_each([&](std::string_view key, Element value) {
    if (is_among(rules.template_arguments, key) && !value.is_null()) arguments.copy(key, value);
  });
  return arguments;
}

std::string tokenize_chat_request(const ParsedObject& request, const TokenizeRules& rules) {
  if (!request.has("/messages")) return "";
  ObjectText out;
  request.for_each([&](std::string_view key, Element value) {
    const bool replaced = key == "chat_template_kwargs" || is_among(rules.template_arguments, key);
    const bool refused = key == "stream" || key == "stream_options" || key == "prompt";
    if (!replaced && !refused && !is_among(rules.left_out, key)) out.copy(key, value);
  });
  const ObjectText arguments = template_arguments_of(request, rules);
  if (!arguments.empty()) out.add("chat_template_kwargs", arguments.json());
  return out.json();
}

bool is_system_message(Element message) {
  std::string_view role;
  return message["role"].get(role) == simdjson::SUCCESS && (role == "system" || role == "developer");
}

}  // namespace

PromptScope read_prompt_scope(std::string_view body) {
  const ParsedObject request(body);
  PromptScope scope{
      .ids = ids_at(request, {"/token_ids", "/input_ids/0", "/input_ids", "/prompt/0", "/prompt"}),
      .salt = std::string(request.first<std::string_view>({"/cache_salt", "/cache_salt/0"}).value_or("")),
      .adapter = std::string(request.first<std::string_view>({"/lora_path", "/lora_path/0"}).value_or(""))};
  scope.tokens_max = request.first<std::uint64_t>({"/truncate_prompt_tokens"}).value_or(scope.tokens_max);
  return scope;
}

std::vector<std::uint32_t> read_token_ids(std::string_view json) {
  return ids_at(ParsedObject(json), {"/token_ids", "/tokens"});
}

std::string tokenize_request(std::string_view body, PromptForm form, const TokenizeRules& rules) {
  if (form == PromptForm::plain) return tokenize_text_request(ParsedObject(body), rules);
  return form == PromptForm::chat ? tokenize_chat_request(ParsedObject(body), rules) : "";
}

std::string opening_request(std::string_view body, PromptForm form) {
  const ParsedObject request(body);
  const std::string key = form == PromptForm::responses ? "input" : "messages";
  if (form == PromptForm::plain || !request.has("/" + key)) return "";
  std::string messages;
  if (const auto list = request.first<simdjson::dom::array>({"/" + key})) {
    auto message = list->begin();
    for (; message != list->end() && is_system_message(*message); ++message) {
      messages.append(simdjson::minify(*message)).append(",");
    }
    if (message == list->end()) return "";
  }
  if (messages.empty() && !request.has("/tools/0") && !request.has("/system") && !request.has("/instructions")) {
    return "";
  }
  ObjectText out;
  out.add(key, "[" + messages + R"({"role":"user","content":"~"}])");
  request.for_each([&](std::string_view name, Element value) {
    if (name != key) out.copy(name, value);
  });
  return out.json();
}

std::string detokenize_request(std::span<const std::uint32_t> ids) {
  return fmt::format(R"({{"tokens":[{}],"skip_special_tokens":false}})", fmt::join(ids, ","));
}

std::string retokenize_request(std::string_view answer) {
  const ParsedObject parsed(answer);
  const auto text = parsed.first<std::string_view>({"/prompt", "/text"});
  return text ? fmt::format(R"({{"prompt":{},"add_special_tokens":false}})", json_string(*text)) : "";
}

}  // namespace warmroute::wire
