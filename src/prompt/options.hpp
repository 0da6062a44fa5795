#pragma once

#include <string_view>

#include "prompt/format.hpp"

// The members of a request that hold no text, and yet change its prompt or what the engine reuses of it.
namespace warmroute::prompt {

// Options that change only the end of the prompt, such as add_generation_prompt, are not among these.
inline constexpr auto template_keys =
    keys("chat_template", "chat_template_kwargs", "reasoning_effort", "reasoning", "thinking", "output_config");

// They change the tokens of media, and no others.
inline constexpr auto media_keys = keys("mm_processor_kwargs", "media_io_kwargs", "images_config", "video_config",
                                        "max_dynamic_patch", "min_dynamic_patch", "image_max_dynamic_patch",
                                        "video_max_dynamic_patch", "use_audio_in_video", "doc_split_options");

// With any value, each makes an engine compute a prompt anew, cut its start, or look for it in another cache.
inline constexpr auto skipping_keys =
    keys("prompt_logprobs", "truncate_prompt_tokens", "use_beam_search", "kv_transfer_params", "routed_dp_rank",
         "data_parallel_rank", "session_params", "prompt_embeds", "input_embeds", "positional_embed_overrides",
         "decision_layout", "bidir_prefix_len", "multi_item_delimiter_indices", "token_indices_to_pool");
inline constexpr auto reuse_keys = join(skipping_keys, keys("echo", "logprobs", "cache_prompt", "id_slot"));

// Neither missing, null nor false.
inline bool is_set(const Node& option) { return !option.empty() && option.text != "false"; }

// `cache_name` stands for the body's model, unless it is empty.
void add_scope(const JsonTree& body, std::string_view cache_name, BlockBuilder& out);
void add_template_options(const JsonTree& body, const TemplateOrder& order, BlockBuilder& out);
// For the media that is added from now on.
void add_media_options(const JsonTree& body, BlockBuilder& out);
bool may_skip_cache(const JsonTree& body);

// Whether a template's arguments have more than its settings for reasoning.
bool has_other_arguments(const Node& arguments);

// Visits what reaches the start of the template's text. A budget for reasoning only limits the output. `Body` is a tree
// or a node.
template <class Body, class Visit>
void for_each_template_option(const Body& body, const TemplateOrder& order, Visit visit) {
  visit("chat_template", body["chat_template"]);
  const Node& arguments = body["chat_template_kwargs"];
  if (!order.reasoning_is_last || has_other_arguments(arguments)) visit("chat_template_kwargs", arguments);
  if (order.reasoning_is_last) return;
  visit("reasoning_effort", body["reasoning_effort"]);
  const Node& reasoning = body["reasoning"];
  const Node& thinking = body["thinking"];
  const Node& output = body["output_config"];
  if (reasoning.empty() && thinking.empty() && output.empty()) return;
  visit("reasoning_effort", either(either(thinking["effort"], output["effort"]),
                                   either(reasoning["effort"], reasoning["reasoning_effort"])));
  if (!thinking.empty() || is_set(either(reasoning["enabled"], reasoning["enable"]))) {
    visit("thinking", Node{.text = thinking["type"].text == "disabled" ? "false" : "true", .kind = Kind::atom});
  }
}

}  // namespace warmroute::prompt
