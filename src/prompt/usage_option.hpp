#pragma once

#include <optional>
#include <string_view>

#include "prompt/reader.hpp"
#include "prompt/splice.hpp"

namespace warmroute::prompt {

// The other APIs' streams always have usage, or cannot be asked.
constexpr bool reports_usage_on_request(Api api) { return api == Api::chat || api == Api::completions; }

// The least change that makes a streamed request ask for usage. There is none if it asks already, or if engines might
// read it in different ways. The body must be padded.
std::optional<Splice> splice_to_ask_for_usage(std::string_view body);

}  // namespace warmroute::prompt
