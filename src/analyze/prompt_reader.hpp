#pragma once

#include <string_view>

#include "analyze/outline.hpp"
#include "base/result.hpp"
#include "prompt/json_tree.hpp"

namespace warmroute::analyze {

// Reads a chat, completions, Messages or Responses body, bare or as a line of a batch. The body must be padded.
Result<Prompt> read_prompt(prompt::JsonTree& tree, std::string_view body);

}  // namespace warmroute::analyze
