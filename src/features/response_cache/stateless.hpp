#pragma once

#include <string_view>

#include "net/head.hpp"
#include "prompt/reader.hpp"

namespace warmroute::features {

// Whether a request is known to read and leave nothing in the engine but its prefix cache. One with a member that we
// do not know is not. The body must be padded.
bool is_stateless(prompt::Api api, const net::Fields& fields, std::string_view body);

}  // namespace warmroute::features
