#pragma once

#include "request/request.hpp"

namespace warmroute::features {

[[nodiscard]] inline bool is_to_be_captured(const Request& request) {
  return request.worker.runtime().capture().wants_more() && request.call->route().generates() &&
         !request.prompt.blocks.empty();
}

// Hands over the body as the client sent it, as a line that `analyze` and `simulate` read.
Task<> capture(const Request& request);

}  // namespace warmroute::features
