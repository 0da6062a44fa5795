#pragma once

#include <optional>

#include "analyze/fault.hpp"
#include "analyze/outline.hpp"

namespace warmroute::analyze {

// The value in a template that makes two prompts part at these offsets, if it is one.
std::optional<Break> find_value(const Prompt& prompt, std::size_t at, const Prompt& earlier, std::size_t earlier_at);

}  // namespace warmroute::analyze
