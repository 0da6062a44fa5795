// OpenAI's completions: a text, a list of token ids, or a batch of either. TGI and LMI call it "inputs".

#include "prompt/format.hpp"
#include "prompt/json_hashing.hpp"
#include "prompt/message.hpp"
#include "prompt/raw_prompts.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto completions_keys = join(keys("prompt", "suffix"), common_keys, choice_keys, reuse_keys);
constexpr auto inputs_keys = join(keys("inputs", "parameters", "adapters"), common_keys);

// A suffix makes the engine wrap the prompt in the tokens for filling in the middle.
bool read_completion(const JsonTree& body, const TemplateOrder& /*order*/, BlockBuilder& out) {
  const Node& suffix = body["suffix"];
  if (!suffix.empty()) out.mark(hash_bytes("suffix"));
  if (!add_prompts(body["prompt"], out)) return false;
  add_field(Field::suffix, suffix, out);
  return true;
}

void add_turn(const Node& turn, BlockBuilder& out) {
  if (turn["content"].empty()) return out.mark(digest(turn), text_bytes(turn));
  begin_message(turn["role"].text, out);
  add_parts(turn["content"], out);
}

// Containers also take a dialog, a batch of dialogs, or an object of their own.
bool read_inputs(const JsonTree& body, const TemplateOrder& /*order*/, BlockBuilder& out) {
  add_options(body, keys("adapters"), out);
  if (const Node& adapter = body["parameters"]["adapter_id"]; !adapter.empty()) out.mark(digest(adapter));
  const Node& inputs = body["inputs"];
  const Node& first = first_prompt(inputs);
  if (inputs.kind == Kind::object) {
    add_turn(inputs, out);
    return true;
  }
  if (first.kind == Kind::object) return add_messages(inputs, out, add_turn);
  if (first.kind != Kind::array) return add_prompts(inputs, out);
  out.add_unhashed(text_bytes(inputs) - text_bytes(first));
  return add_messages(first, out, add_turn);
}

}  // namespace

constinit const Format completions_format{completions_keys, read_completion,
                                          [](const JsonTree& body, Head& out) { add_head(body["prompt"], out); }};

constinit const Format inputs_format{inputs_keys, read_inputs,
                                     [](const JsonTree& body, Head& out) { add_head(body["inputs"], out); }};

}  // namespace warmroute::prompt
