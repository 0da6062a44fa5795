#pragma once

#include "config/cascade.hpp"
#include "request/request.hpp"

namespace warmroute::features {

[[nodiscard]] inline bool names_cascade(const Request& request) {
  return !request.settings().cascades.empty() && request.prompt.model.starts_with(config::cascade_prefix);
}

// Answers a request for "cascade:NAME" with the small model's reply if that is sure enough, and otherwise with the
// large model's. Each call is a derived request, so it is admitted, routed, retried, counted and logged like any
// other.
Task<> ask_cascade(Request& request, ServeDerived serve);

}  // namespace warmroute::features
