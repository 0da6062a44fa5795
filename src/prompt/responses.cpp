// OpenAI's Responses.

#include "prompt/conversation.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto responses_keys =
    join(keys("input", "instructions", "prompt", "previous_response_id", "conversation", "previous_input_messages"),
         common_keys, conversation_keys, reuse_keys);

// An item's own id and status are left out: clients add them when they send an output back.
void add_item(const Node& item, BlockBuilder& out) {
  const std::string_view type = item["type"].text;
  const bool is_message = type.empty() || type == "message";
  begin_message(is_message ? item["role"].text : type, out);
  if (is_message) {
    add_parts(item["content"], out);
  } else if (type == "function_call" || type == "custom_tool_call") {
    add_call(item["call_id"], item, out);
  } else if (type.ends_with("_call_output")) {
    add_id(Field::answered_id, item["call_id"], out);
    add_parts(item["output"], out);
  } else if (type == "reasoning") {
    add_parts(either(item["content"], item["summary"]), out);
  } else {
    out.mark(digest(item), text_bytes(item));
  }
}

void add_instructions(const Node& text, BlockBuilder& out) { add_text_message("system", text, out); }

bool read_responses_prompt(const JsonTree& body, const TemplateOrder& order, BlockBuilder& out) {
  add_options(body, keys("prompt", "previous_input_messages"), out);  // the first names a stored template
  if (!body["previous_input_messages"].empty()) out.set_opaque();
  const Node& input = body["input"];
  const Node& items = input.kind == Kind::array ? input : absent;
  if (!add_conversation(body, {items, add_item, body["instructions"], add_instructions}, order, out)) return false;
  if (input.kind == Kind::array) return !input.empty();
  add_text_message("user", input, out);
  return input.kind == Kind::string || input.kind == Kind::null;
}

void read_responses_head(const JsonTree& body, Head& out) {
  out.add_text(body["instructions"].text);
  if (body["input"].kind == Kind::string) out.add_text(body["input"].text);
  add_messages_text(body["input"], out);
}

Hash continues(const JsonTree& body) {
  const Node& conversation = body["conversation"];
  const Node& id = either(body["previous_response_id"], either(conversation["id"], conversation));
  return id.kind == Kind::string && !id.empty() ? hash_bytes(id.text) : 0;
}

}  // namespace

constinit const Format responses_format{responses_keys, read_responses_prompt, read_responses_head, continues};

}  // namespace warmroute::prompt
