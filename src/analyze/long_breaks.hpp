#pragma once

#include <optional>

#include "analyze/fault.hpp"
#include "analyze/outline.hpp"

namespace warmroute::analyze {

// A difference of any length that begins at these offsets: a message of the same conversation that was rewritten or
// summarised, or a passage before text that stays the same.
std::optional<Break> find_long_break(const Prompt& ours, std::size_t at, const Prompt& theirs, std::size_t their_at);

}  // namespace warmroute::analyze
