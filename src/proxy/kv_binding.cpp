#include "proxy/kv_binding.hpp"

#include "base/token_key.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::proxy {
namespace {

// Otherwise equal tokens need not mean equal blocks, or the engine has tokens that the body does not show.
bool is_told_by_tokens(const Fingerprint& prompt) { return prompt.is_plain_text && !prompt.may_skip_cache; }

std::optional<PromptForm> prompt_form_of(prompt::Api api) {
  switch (api) {
    case prompt::Api::chat: return PromptForm::chat;
    case prompt::Api::messages: return PromptForm::messages;
    case prompt::Api::responses: return PromptForm::responses;
    case prompt::Api::completions:
    case prompt::Api::generate:
    case prompt::Api::token_generate: return PromptForm::plain;
    default: return std::nullopt;
  }
}

}  // namespace

void mark_token_ids(Request& request, const runtime::Pool& pool) {
  if (!request.prompt.token_ids || !pool.follows_kv_events() || !is_told_by_tokens(request.prompt)) return;
  const wire::PromptScope scope = wire::read_prompt_scope(request.bytes());
  if (!scope.adapter.empty() || scope.ids.size() > scope.tokens_max) return;
  request.prompt.token_marks = marks_of(scope.ids, salt_key(scope.salt));
}

void bind_to_tokens(Request& request) {
  if (request.lease->backend()->kv_events.empty() || !is_told_by_tokens(request.prompt)) return;
  if (const auto form = prompt_form_of(request.call->route().api)) {
    request.lease->bind_later(request.prompt, request.bytes(), *form);
  }
}

}  // namespace warmroute::proxy
