#pragma once

#include <string_view>

#include "prompt/format.hpp"

// Prompts that no template touches: a text, a list of token ids, or a batch of either. They hash alike in every API.
namespace warmroute::prompt {

const Node& first_prompt(const Node& prompts);

// False if the first is neither a text nor ids. The others count only for their size.
bool add_prompts(const Node& prompts, BlockBuilder& out);
// False if the JSON is anything but an array of ids.
bool add_token_ids(std::string_view json, BlockBuilder& out);
void add_head(const Node& prompts, Head& out);

}  // namespace warmroute::prompt
