#pragma once

#include "prompt/usage_option.hpp"
#include "request/request.hpp"

namespace warmroute::features {

// Has a stream report its usage, where the pool wants that. True if the client had not asked, and so must not see it.
inline bool ask_for_usage(const Request& request, const pool::Pool& pool, prompt::EditedBody& body) {
  const Fingerprint& prompt = request.prompt;
  // The finish events of several choices could not all wait for what the engine moves to its usage event.
  if (!pool.asks_for_usage || !prompt.stream || prompt.blocks.empty() || prompt.choices > 1) return false;
  if (!prompt::reports_usage_on_request(request.call->route().api)) return false;
  const auto splice = prompt::splice_to_ask_for_usage(body.text());
  body.edit(splice);
  return splice.has_value();
}

}  // namespace warmroute::features
