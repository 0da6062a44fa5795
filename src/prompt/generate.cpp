// The engines' own routes for a prompt that no template touches.

#include "prompt/message.hpp"
#include "prompt/raw_prompts.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto attachment_keys = keys("image_data", "video_data", "audio_data");
constexpr auto generate_keys =
    join(keys("text", "input_ids", "sampling_params", "return_logprob", "logprob_start_len", "lora_id"),
         attachment_keys, media_keys, common_keys, reuse_keys);
constexpr auto token_generate_keys =
    join(keys("token_ids", "sampling_params", "features", "content_parts"), common_keys, reuse_keys);
constexpr auto llama_completion_keys = join(keys("prompt", "n_predict"), common_keys, reuse_keys);

const Node& generate_prompts(const JsonTree& body) { return either(body["input_ids"], body["text"]); }

// Only the model's processor knows where in the text its media goes. At the end, it lets the text's start be shared.
bool read_generate(const JsonTree& body, const TemplateOrder& /*order*/, BlockBuilder& out) {
  add_options(body, keys("lora_id"), out);
  if (!add_prompts(generate_prompts(body), out)) return false;
  add_media_options(body, out);
  for (const std::string_view key : attachment_keys) add_each_as_media(body[key], out);
  const Node& start = body["logprob_start_len"];
  if (is_set(body["return_logprob"]) && !start.empty() && start.text != "-1") out.set_may_skip_cache();
  return true;
}

bool read_token_generate(const JsonTree& body, const TemplateOrder& /*order*/, BlockBuilder& out) {
  if (!add_prompts(body["token_ids"], out)) return false;
  add_each_as_media(body["features"]["mm_hashes"], out);
  add_each_as_media(body["content_parts"], out);
  for (const std::string_view key : keys("prompt_logprobs", "prompt_logprob_token_ids", "skip_reading_prefix_cache")) {
    if (is_set(body["sampling_params"][key])) out.set_may_skip_cache();
  }
  return true;
}

// A prompt may also be an object with media, or ids and texts in one list.
bool read_llama_completion(const JsonTree& body, const TemplateOrder& /*order*/, BlockBuilder& out) {
  const Node& first = first_prompt(body["prompt"]);
  if (first.kind == Kind::object) {
    if (!add_prompts(first["prompt_string"], out)) return false;
    add_each_as_media(first["multimodal_data"], out);
    return true;
  }
  if (first.kind != Kind::raw || first.text.find('"') == std::string_view::npos)
    return add_prompts(body["prompt"], out);
  out.set_opaque();
  out.add_text(first.text);
  return true;
}

}  // namespace

constinit const Format generate_format{
    .keys = generate_keys,
    .read_prompt = read_generate,
    .read_head = [](const JsonTree& body, Head& out) { add_head(generate_prompts(body), out); },
    .output_limit = [](const JsonTree& body) -> const Node& { return body["sampling_params"]["max_new_tokens"]; }};

constinit const Format token_generate_format{
    .keys = token_generate_keys,
    .read_prompt = read_token_generate,
    .read_head = [](const JsonTree& body, Head& out) { add_head(body["token_ids"], out); },
    .output_limit = [](const JsonTree& body) -> const Node& { return body["sampling_params"]["max_tokens"]; }};

constinit const Format llama_completion_format{
    .keys = llama_completion_keys,
    .read_prompt = read_llama_completion,
    .read_head = [](const JsonTree& body, Head& out) { add_head(body["prompt"], out); },
    .output_limit = [](const JsonTree& body) -> const Node& { return either(body["n_predict"], body["max_tokens"]); }};

}  // namespace warmroute::prompt
