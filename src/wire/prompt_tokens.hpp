#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::wire {

// The ids in an engine's answer to /tokenize or /render, or in a completion request; of a batch, the first prompt's.
// Empty if there are none.
std::vector<std::uint32_t> read_token_ids(std::string_view json);

// A chat request with its system messages alone, and then a user's message like no other: many templates insist on one.
// Empty unless the request begins with system messages and goes on.
std::string opening_request(std::string_view body);

// Whether a request has a salt or media, so that equal tokens need not mean equal blocks.
bool has_hidden_cache_keys(std::string_view body);

}  // namespace warmroute::wire
