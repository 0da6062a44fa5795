#include "features/kv_binding/kv_binding.hpp"

#include "base/token_key.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::features {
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

std::vector<Hash> token_marks_of(const Request& request, const pool::Pool& pool, prompt::EditedBody& body) {
  if (!request.prompt.token_ids || !pool.kv_events.are_followed() || !is_told_by_tokens(request.prompt)) return {};
  const wire::PromptScope scope = wire::read_prompt_scope(body.text());
  if (!scope.adapter.empty() || scope.ids.size() > scope.tokens_max) return {};
  return marks_of(scope.ids, warmroute::salt_key(scope.salt));
}

void bind_to_tokens(Request& request) {
  const pool::Lease& lease = request.lease();
  const Fingerprint& prompt = request.prompt;
  if (lease.backend()->kv_events.empty() || !is_told_by_tokens(prompt) || prompt.blocks.empty()) return;
  const auto form = prompt_form_of(request.call->route().api);
  if (!form || request.body.bytes().size() > pool::UnboundPrompts::bytes_max) return;
  pool::UnboundPrompt unbound{.prompt = {.ticket = lease.ticket(),
                                         .model = prompt.model,
                                         .blocks = prompt.blocks,
                                         .open_ended = form == PromptForm::plain},
                              .form = *form};
  for (const std::string_view piece : prompt::pieces_of(request.body.bytes(), request.attempt.edits))
    unbound.body += piece;
  lease.pool().kv_events.add_unbound(*lease.backend(), std::move(unbound));
}

}  // namespace warmroute::features
