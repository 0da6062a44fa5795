// OpenAI's chat completions, with the members that the engines add.

#include <algorithm>

#include "prompt/format.hpp"
#include "prompt/json_hashing.hpp"

namespace warmroute::prompt {
namespace {

// Options that change only the end of the prompt, such as add_generation_prompt, are not among these.
constexpr auto template_keys = keys("chat_template", "chat_template_kwargs", "reasoning_effort", "mm_processor_kwargs");
constexpr auto definition_keys = keys("tools", "functions", "documents");
constexpr auto chat_keys = join(keys("messages"), common_keys, template_keys, definition_keys);

// Keeps the same text in two places of a message from hashing the same.
enum class Field : std::uint8_t { name = 1, reasoning, text, refusal, call, arguments, call_id, answered_id };

void add_field(Field field, const Node& value, BlockBuilder& out) {
  if (value.empty()) return;
  out.mark(static_cast<Hash>(field));
  add_value(value, out);
}

// Most templates print no ids, so they weigh nothing.
void add_id(Field field, const Node& id, BlockBuilder& out) {
  if (!id.empty()) out.mark(chain(static_cast<Hash>(field), digest(id)));
}

const Node& either(const Node& first, const Node& second) { return first.empty() ? second : first; }

// Null unless the part is text. A part keeps its payload under the name of its type, or else under "text".
const Node& text_of(const Node& part) {
  if (part.kind != Kind::object) return part.kind == Kind::string ? part : absent;
  const std::string_view type = part["type"].text;
  const Node& text = type == "refusal" || type == "thinking" ? part[type] : part["text"];
  return text.kind == Kind::string ? text : absent;
}

bool names_media(std::string_view name) {
  return std::ranges::any_of(keys("image", "audio", "video", "file", "document", "embeds"),
                             [name](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

// vLLM lets a part leave out its type.
bool is_media(const Node& part) {
  if (const Node& type = part["type"]; !type.empty()) return names_media(type.text);
  for (const Node& member : part) {
    if (!member.empty() && names_media(member.key)) return true;
  }
  return false;
}

void add_part(const Node& part, BlockBuilder& out) {
  if (const Node& text = text_of(part); text.kind == Kind::string) {
    add_field(Field::text, text, out);
  } else if (is_media(part)) {
    out.add_media(digest(part));
  } else if (!part.empty()) {  // a kind that we do not know
    out.mark(digest(part), text_bytes(part));
  }
}

void add_call(const Node& id, const Node& call, BlockBuilder& out) {
  add_id(Field::call_id, id, out);
  add_field(Field::call, call["name"], out);
  add_field(Field::arguments, either(call["arguments"], call["input"]), out);
}

template <class Visit>
void for_each_part(const Node& message, Visit visit) {
  const Node& content = message["content"];
  if (content.kind != Kind::array) return visit(content);
  for (const Node& part : content) visit(part);
}

void add_message(const Node& message, BlockBuilder& out) {
  out.mark(hash_bytes(message["role"].text), BlockBuilder::message_framing_bytes);
  add_id(Field::answered_id, message["tool_call_id"], out);
  add_field(Field::name, message["name"], out);
  add_field(Field::reasoning, either(message["reasoning_content"], message["reasoning"]), out);
  for_each_part(message, [&out](const Node& part) { add_part(part, out); });
  add_field(Field::refusal, message["refusal"], out);
  for (const Node& call : message["tool_calls"]) add_call(call["id"], either(call["function"], call["custom"]), out);
  add_call(absent, message["function_call"], out);
  out.close();
}

bool read_prompt(const JsonTree& body, BlockBuilder& out) {
  const Node& messages = body["messages"];
  if (messages.kind != Kind::array || messages.empty()) return false;
  add_options(body, template_keys, out);
  for (const std::string_view key : definition_keys) add_definitions(body[key], out);
  for (const Node& message : messages) {
    if (message.kind == Kind::object) {
      add_message(message, out);
    } else if (message.kind == Kind::raw) {  // more messages than the tree holds
      add_value(message, out);
    } else {
      return false;
    }
  }
  return true;
}

void read_head(const JsonTree& body, Head& out) {
  for (const Node& message : body["messages"]) {
    if (out.full()) return;
    for_each_part(message, [&out](const Node& part) { out.add_text(text_of(part).text); });
  }
}

}  // namespace

constinit const Format chat_format{chat_keys, read_prompt, read_head};

}  // namespace warmroute::prompt
