#pragma once

#include <string_view>

#include "analyze/outline.hpp"
#include "base/result.hpp"
#include "prompt/json_tree.hpp"
#include "prompt/models.hpp"

namespace warmroute::analyze {

// Reads a chat, completions, Messages or Responses body, bare or as a line of a batch. The body must be padded.
// Where a template is unknown, its tools are taken to follow the system text, as in most.
Result<Prompt> read_prompt(prompt::JsonTree& tree, std::string_view body, const prompt::Models& models = {});

}  // namespace warmroute::analyze
