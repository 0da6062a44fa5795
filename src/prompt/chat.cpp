// OpenAI's chat completions, with the members that the engines add.

#include "prompt/conversation.hpp"
#include "prompt/raw_prompts.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto chat_keys = join(keys("messages", "input_ids"), common_keys, choice_keys, conversation_keys, reuse_keys);

void add_message(const Node& message, BlockBuilder& out) {
  const Node& role = message["role"];
  const Node& content = message["content"];
  begin_message(role.text, out);
  const bool has_no_more = !role.empty() && !content.empty() && message.descendants == 2 + content.descendants;
  if (has_no_more) return add_parts(content, out);
  add_field(Field::phase, message["phase"], out);
  add_id(Field::answered_id, message["tool_call_id"], out);
  add_field(Field::name, message["name"], out);
  add_field(Field::reasoning, either(message["reasoning_content"], message["reasoning"]), out);
  add_parts(content, out);
  add_field(Field::refusal, message["refusal"], out);
  for (const Node& call : message["tool_calls"]) add_call(call["id"], either(call["function"], call["custom"]), out);
  add_call(absent, message["function_call"], out);
  add_definitions(message["tools"], out);
}

bool read_chat_prompt(const JsonTree& body, const TemplateOrder& order, BlockBuilder& out) {
  // SGLang takes these in place of what the template would print.
  if (const Node& ids = body["input_ids"]; ids.kind == Kind::raw) return add_prompts(ids, out);
  const Node& messages = body["messages"];
  return is_filled_list(messages) && add_conversation(body, {messages, add_message}, order, out);
}

void read_chat_head(const JsonTree& body, Head& out) { add_messages_text(body["messages"], out); }

}  // namespace

constinit const Format chat_format{chat_keys, read_chat_prompt, read_chat_head};

}  // namespace warmroute::prompt
