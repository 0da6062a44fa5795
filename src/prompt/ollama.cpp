// Ollama's /api/chat and /api/generate.

#include "prompt/conversation.hpp"
#include "prompt/raw_prompts.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto ollama_keys = join(keys("think", "options", "runner"), common_keys);
constexpr auto ollama_chat_keys = join(keys("messages", "tools"), ollama_keys);
constexpr auto ollama_generate_keys =
    join(keys("prompt", "system", "suffix", "template", "context", "raw", "images"), ollama_keys);

// Another context length makes Ollama load the model anew.
void add_ollama_options(const JsonTree& body, BlockBuilder& out) {
  add_options(body, keys("think", "runner", "template"), out);
  add_option("num_ctx", body["options"]["num_ctx"], out);
}

void add_ollama_message(const Node& message, BlockBuilder& out) {
  begin_message(message["role"].text, out);
  add_id(Field::answered_id, message["tool_call_id"], out);
  add_field(Field::name, message["tool_name"], out);
  add_field(Field::reasoning, message["thinking"], out);
  add_each_as_media(message["images"], out);
  add_parts(message["content"], out);
  for (const Node& call : message["tool_calls"]) add_call(call["id"], call["function"], out);
}

bool read_ollama_chat(const JsonTree& body, const TemplateOrder& order, BlockBuilder& out) {
  add_ollama_options(body, out);
  const Node& messages = body["messages"];
  return is_filled_list(messages) && add_conversation(body, {messages, add_ollama_message}, order, out);
}

// The context is the token ids of the earlier turns.
bool read_ollama_generate(const JsonTree& body, const TemplateOrder& /*order*/, BlockBuilder& out) {
  const Node& text = body["prompt"];
  if (text.kind != Kind::string || text.empty()) return false;
  add_ollama_options(body, out);
  if (!body["suffix"].empty()) out.mark(hash_bytes("suffix"));
  if (const Node& context = body["context"]; context.kind == Kind::raw && !add_token_ids(context.text, out))
    return false;
  out.close();
  add_text_message("system", body["system"], out);
  if (!is_set(body["raw"])) begin_message("user", out);
  add_each_as_media(body["images"], out);
  add_field(Field::text, text, out);
  add_field(Field::suffix, body["suffix"], out);
  return true;
}

void read_ollama_generate_head(const JsonTree& body, Head& out) {
  add_head(body["system"], out);
  add_head(body["prompt"], out);
}

const Node& ollama_output_limit(const JsonTree& body) { return body["options"]["num_predict"]; }

}  // namespace

constinit const Format ollama_chat_format{
    .keys = ollama_chat_keys,
    .read_prompt = read_ollama_chat,
    .read_head = [](const JsonTree& body, Head& out) { add_messages_text(body["messages"], out); },
    .output_limit = ollama_output_limit,
    .streams_by_default = true};

constinit const Format ollama_generate_format{.keys = ollama_generate_keys,
                                              .read_prompt = read_ollama_generate,
                                              .read_head = read_ollama_generate_head,
                                              .output_limit = ollama_output_limit,
                                              .streams_by_default = true};

}  // namespace warmroute::prompt
