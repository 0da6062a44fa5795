#pragma once

#include "request/request.hpp"

namespace warmroute::features {

// Reads a few of the admitted requests a second, and warns of a pool whose prompts keep parting early.
void sample_for_prefix_breakers(const Request& request);

}  // namespace warmroute::features
