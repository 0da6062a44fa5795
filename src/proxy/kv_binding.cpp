#include "proxy/kv_binding.hpp"

#include "base/token_key.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::proxy {

void mark_token_ids(Request& request, const runtime::Pool& pool) {
  if (!request.prompt.token_ids || !pool.follows_kv_events() || wire::has_hidden_cache_keys(request.bytes())) return;
  request.prompt.token_marks = marks_of(wire::read_token_ids(request.bytes()));
}

void bind_to_tokens(Request& request) {
  if (request.lease->backend()->kv_events.empty()) return;
  const auto api = request.call->route().api;
  if (api != prompt::Api::chat && api != prompt::Api::completions) return;
  request.lease->bind_later(request.prompt, request.bytes(), /*open_ended=*/api == prompt::Api::completions);
}

}  // namespace warmroute::proxy
