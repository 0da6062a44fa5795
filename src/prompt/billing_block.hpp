#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "prompt/splice.hpp"

// Claude Code opens its system prompt with a line for billing that changes from request to request.
namespace warmroute::prompt {

// How much of the start of a JSON string's text is that line, with its line breaks. 0 if it has none.
std::size_t billing_line_bytes(std::string_view text);

// The least change that takes it out of a Messages request. The body must be padded.
std::optional<Splice> splice_to_remove_billing_block(std::string_view body);

}  // namespace warmroute::prompt
