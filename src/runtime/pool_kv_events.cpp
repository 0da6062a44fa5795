// The part of Pool that KV events and the prompts to be bound to them pass through.

#include "runtime/pool.hpp"

namespace warmroute::runtime {

void Pool::start_kv_feed(const Backend& backend) {
  const std::scoped_lock lock(mutex_);
  if (!is_current(backend)) return;
  router_.kv_feeds().start(backend.id);
  follows_kv_events_ = true;
}

void Pool::update_kv_feed(const Backend& backend, const std::function<void(core::KvFeed&, Time)>& update) {
  const std::scoped_lock lock(mutex_);
  core::KvFeed* feed = is_current(backend) ? router_.kv_feeds().find(backend.id) : nullptr;
  if (feed == nullptr) return;
  update(*feed, Clock::now());
  router_.heed_kv_feed(backend.id);
}

std::optional<UnboundPrompt> Pool::take_unbound(const Backend& backend) {
  const std::scoped_lock lock(mutex_);
  core::KvFeed* feed = is_current(backend) ? router_.kv_feeds().find(backend.id) : nullptr;
  if (feed == nullptr) return std::nullopt;
  while (auto next = members_[backend.id].unbound.pop()) {
    if (!feed->wants_tokens(next->prompt.blocks, Clock::now())) continue;
    next->bound_bytes = feed->bound_bytes(next->prompt.blocks);
    return next;
  }
  return std::nullopt;
}

void Pool::add_unbound(const Backend& backend, UnboundPrompt prompt) {
  const std::scoped_lock lock(mutex_);
  core::KvFeed* feed = is_current(backend) ? router_.kv_feeds().find(backend.id) : nullptr;
  if (feed != nullptr) feed->note_unbound(members_[backend.id].unbound.push(std::move(prompt)));
}

void Lease::bind_later(const Fingerprint& prompt, std::string_view body, PromptForm form) {
  if (prompt.blocks.empty() || body.size() > UnboundPrompts::bytes_max) return;
  pool_->add_unbound(*backend_, {.prompt = {.ticket = ticket_,
                                            .model = prompt.model,
                                            .blocks = prompt.blocks,
                                            .tokens = {},
                                            .open_ended = form == PromptForm::plain},
                                 .body = std::string(body),
                                 .form = form});
}

}  // namespace warmroute::runtime
