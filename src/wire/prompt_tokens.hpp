#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/prompt_form.hpp"

// What is said to an engine, and read from it, to learn a prompt's tokens.
namespace warmroute::wire {

// What in a request decides its blocks, besides its text.
struct PromptScope {
  std::vector<std::uint32_t> ids;  // of a prompt that is given as such; of a batch, the first prompt's
  std::string salt;
  std::string adapter;                                                   // where it is named apart from the model
  std::uint64_t tokens_max = std::numeric_limits<std::uint64_t>::max();  // the engine cuts a longer prompt
};

PromptScope read_prompt_scope(std::string_view body);

// The ids in an engine's answer to /tokenize or /render. Empty if there are none.
std::vector<std::uint32_t> read_token_ids(std::string_view json);

// Where an engine's /tokenize reads a request otherwise than its inference routes do.
struct TokenizeRules {
  std::span<const std::string_view> left_out{};  // members that only /tokenize would heed
  // Members that it overlooks, and that the inference routes hand to the chat template.
  std::span<const std::string_view> template_arguments{};
};

// For /tokenize, from a chat request or one with a plain text. Empty if it has neither.
std::string tokenize_request(std::string_view body, PromptForm form, const TokenizeRules& rules);

// A request with its tools and system messages alone, and then a user's message like no other: many templates insist on
// one. Empty unless the request has such an opening and goes on.
std::string opening_request(std::string_view body, PromptForm form);

std::string detokenize_request(std::span<const std::uint32_t> ids);
// For /tokenize, from the answer to /detokenize. Empty if that has no text.
std::string retokenize_request(std::string_view answer);

}  // namespace warmroute::wire
