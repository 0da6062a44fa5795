#include "features/resume/terms.hpp"

#include "prompt/options.hpp"
#include "wire/json_view.hpp"

namespace warmroute::features {
namespace {

// With these, events hold more than their text, or the client has its own use for what we would ask.
constexpr auto keys_against_any = prompt::keys("echo", "logprobs", "prompt_logprobs", "return_token_ids",
                                               "return_prompt_text", "kv_transfer_params", "use_beam_search");
// These depend on where the reply began, which a replica that is given its tokens as prompt cannot know.
constexpr auto keys_against_ids =
    prompt::keys("stop", "bad_words", "structured_outputs", "guided_json", "guided_regex", "guided_choice",
                 "guided_grammar", "truncate_prompt_tokens", "thinking_token_budget", "repetition_detection",
                 "logits_processors", "vllm_xargs", "suffix");
constexpr auto other_resume_keys =
    prompt::keys("temperature", "seed", "presence_penalty", "frequency_penalty", "response_format", "tools",
                 "tool_choice", "include_reasoning", "max_tokens", "max_completion_tokens", "min_tokens");
constexpr auto resume_keys = prompt::join(keys_against_any, keys_against_ids, other_resume_keys);
constexpr std::uint32_t completions_default_tokens = 16;

}  // namespace

ResumeTerms resume_terms(prompt::Api api, std::string_view body) {
  prompt::JsonTree tree;
  if (!tree.parse(body, resume_keys)) return {};
  const auto has = [&](std::string_view key) { return prompt::is_set(tree[key]); };
  const auto number = [&](std::string_view key) { return wire::JsonView{tree[key].text}.number<double>(); };
  const auto count = [&](std::string_view key) { return wire::JsonView{tree[key].text}.number<std::uint32_t>(); };
  if (std::ranges::any_of(keys_against_any, has)) return {};

  const bool is_greedy = number("temperature") == 0.0;
  const std::string_view choice = tree["tool_choice"].text;
  const bool has_grammar = (has("response_format") && tree["response_format"]["type"].text != "text") ||
                           (has("tool_choice") && choice != "auto" && choice != "none");
  const bool has_penalty = number("presence_penalty").value_or(0) != 0 || number("frequency_penalty").value_or(0) != 0;
  ResumeTerms terms{
      .by_replay = is_greedy, .has_tools = has("tools"), .output_tokens_min = count("min_tokens").value_or(0)};
  const bool has_newer_limit = api == prompt::Api::chat && has("max_completion_tokens");
  terms.output_tokens_max = has_newer_limit ? count("max_completion_tokens") : count("max_tokens");
  const bool is_limit_clear = terms.output_tokens_max || !(has_newer_limit || has("max_tokens"));
  // For a completion, null means no limit and leaving it out means 16.
  if (api == prompt::Api::completions && tree["max_tokens"].key.empty())
    terms.output_tokens_max = completions_default_tokens;
  terms.by_ids = api != prompt::Api::messages && std::ranges::none_of(keys_against_ids, has) && !has_grammar &&
                 !has_penalty && is_limit_clear && (is_greedy || !has("seed")) &&
                 tree["include_reasoning"].text != "false";
  return terms;
}

}  // namespace warmroute::features
