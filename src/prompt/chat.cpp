// OpenAI's chat completions, with the members that the engines add.

#include "prompt/message.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto definition_keys = keys("tools", "functions", "documents");
constexpr auto chat_keys = join(keys("messages"), common_keys, choice_keys, template_keys, definition_keys);

void add_message(const Node& message, BlockBuilder& out) {
  begin_message(message["role"].text, out);
  add_id(Field::answered_id, message["tool_call_id"], out);
  add_field(Field::name, message["name"], out);
  add_field(Field::reasoning, either(message["reasoning_content"], message["reasoning"]), out);
  add_parts(message["content"], out);
  add_field(Field::refusal, message["refusal"], out);
  for (const Node& call : message["tool_calls"]) add_call(call["id"], either(call["function"], call["custom"]), out);
  add_call(absent, message["function_call"], out);
}

bool read_chat_prompt(const JsonTree& body, BlockBuilder& out) {
  add_options(body, template_keys, out);
  for (const std::string_view key : definition_keys) add_definitions(body[key], out);
  return add_messages(body["messages"], out, add_message);
}

void read_chat_head(const JsonTree& body, Head& out) { add_messages_text(body["messages"], out); }

}  // namespace

constinit const Format chat_format{chat_keys, read_chat_prompt, read_chat_head};

}  // namespace warmroute::prompt
