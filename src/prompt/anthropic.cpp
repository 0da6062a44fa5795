// Anthropic's Messages.

#include <utility>

#include "prompt/billing_block.hpp"
#include "prompt/conversation.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto messages_keys = join(keys("messages", "system"), common_keys, conversation_keys, reuse_keys);

void add_block(const Node& block, BlockBuilder& out) {
  const std::string_view type = block["type"].text;
  if (type == "tool_use") {
    add_call(block["id"], block, out);
  } else if (type == "tool_result") {
    add_id(Field::answered_id, block["tool_use_id"], out);
    add_parts(block["content"], out);
  } else {
    add_part(block, out);
  }
}

void add_blocks_message(const Node& message, BlockBuilder& out) {
  begin_message(message["role"].text, out);
  for_each_part(message["content"], [&out](const Node& block) { add_block(block, out); });
}

template <class Visit>
void for_each_system_text(const Node& system, Visit visit) {
  for_each_part(system, [&](const Node& block) {
    const std::string_view text = text_of(block).text;
    const Node rest{.text = text.substr(billing_line_bytes(text)), .kind = Kind::string};
    if (!rest.empty()) visit(rest);
  });
}

void add_system(const Node& system, BlockBuilder& out) {
  bool began = false;
  for_each_system_text(system, [&](const Node& text) {
    if (!std::exchange(began, true)) begin_message("system", out);
    add_field(Field::text, text, out);
  });
}

bool read_messages_prompt(const JsonTree& body, const TemplateOrder& order, BlockBuilder& out) {
  const Node& messages = body["messages"];
  return is_filled_list(messages) &&
         add_conversation(body, {messages, add_blocks_message, body["system"], add_system}, order, out);
}

void read_messages_head(const JsonTree& body, Head& out) {
  for_each_system_text(body["system"], [&out](const Node& text) { out.add_text(text.text); });
  add_messages_text(body["messages"], out);
}

}  // namespace

constinit const Format messages_format{messages_keys, read_messages_prompt, read_messages_head};

}  // namespace warmroute::prompt
