#include "watch/kv_binder.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/token_key.hpp"
#include "net/loop.hpp"
#include "prompt/reader.hpp"
#include "watch/prober.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::watch {
namespace {

using Tokens = std::vector<std::uint32_t>;

// The backlog is polled, so that a request never has to wake this thread.
constexpr Duration busy_pause = 2ms;
constexpr Duration idle_pause = 25ms;
constexpr Duration busy_time = 1s;
constexpr int tokenize_failures_max = 4;
constexpr Duration tokenize_retry_pause = 5s;
// The replica may come back with other flags.
constexpr Duration missing_route_pause = 5min;

struct FormRoute {
  prompt::Api api;
  std::string_view render_path;
};

// By PromptForm.
constexpr std::array<FormRoute, 4> form_routes{{{prompt::Api::completions, ""},
                                                {prompt::Api::chat, "/v1/chat/completions/render"},
                                                {prompt::Api::messages, "/v1/messages/render"},
                                                {prompt::Api::responses, "/v1/responses/render"}}};

Tokens tokens_in(const Prober::Answer& answer) { return is_ok(answer) ? wire::read_token_ids(answer->body) : Tokens(); }

// An answer of 400 or a fault is about this request alone.
bool is_not_served(const Prober::Answer& answer) {
  return answer && answer->status != 400 && (answer->status < 500 || answer->status == 501);
}

class Binder {
 public:
  Binder(pool::Pool& pool, const pool::Backend& backend) : pool_(pool), backend_(backend), prober_(backend) {}

  // False if there was nothing to do. A reply goes first, since its next turn may be about to come.
  Task<bool> bind_next() {
    auto reply = take_reply();
    if (reply) co_await bind_reply(*reply);
    auto request = pool_.kv_events.take_unbound(backend_);
    if (request) co_await bind_request(*request);
    co_return reply || request;
  }

 private:
  std::optional<core::HeardReply> take_reply() {
    std::optional<core::HeardReply> reply;
    if (Clock::now() < detokenizes_at_) return reply;
    pool_.kv_events.update_feed(backend_, [&reply](core::KvFeed& feed, Time now) { reply = feed.take_reply(now); });
    return reply;
  }

  Task<> bind_reply(const core::HeardReply& reply) {
    const std::string ids = wire::detokenize_request(reply.tokens);
    const auto text = co_await prober_.post("/detokenize", ids);
    const std::string request = is_ok(text) ? wire::retokenize_request(text->body) : "";
    if (request.empty()) {
      if (is_not_served(text)) detokenizes_at_ = Clock::now() + missing_route_pause;
      co_return;
    }
    const auto answer = co_await prober_.post("/tokenize", request);
    const Tokens again = tokens_in(answer);
    pool_.kv_events.update_feed(backend_, [&](core::KvFeed& feed, Time) { feed.bind_reply(reply, again); });
  }

  Task<> bind_request(pool::UnboundPrompt& request) {
    core::TokenizedPrompt& prompt = request.prompt;
    wire::PromptScope scope = wire::read_prompt_scope(request.body);
    prompt.salt_key = salt_key(scope.salt);
    if (!scope.adapter.empty()) prompt.model = scope.adapter;
    if (prompt.open_ended) prompt.tokens = std::move(scope.ids);
    if (prompt.tokens.empty() && Clock::now() >= paused_until_)
      prompt.tokens = co_await ask(request.body, request.form);
    if (prompt.tokens.size() > scope.tokens_max) prompt.tokens.clear();
    if (!prompt.tokens.empty()) prompt.opening = co_await measure_opening(request);
    pool_.kv_events.update_feed(backend_, [&](core::KvFeed& feed, Time now) {
      if (prompt.tokens.empty()) return feed.note_unbound(1);
      feed.offer(std::move(prompt), now);
    });
  }

  // Tokens come without their places in the text. A second call finds the one place that matters most.
  Task<core::Opening> measure_opening(const pool::UnboundPrompt& request) {
    std::string body = wire::opening_request(request.body, request.form);
    if (body.empty()) co_return core::Opening();
    const std::size_t size = body.size();
    body.append(prompt::padding_bytes, ' ');
    const std::string_view json(body.data(), size);
    const auto blocks = reader_.read(form_routes.at(static_cast<std::size_t>(request.form)).api, json).blocks;
    if (blocks.size() < 2 || blocks.size() > request.prompt.blocks.size()) co_return core::Opening();
    // The prompt's blocks end elsewhere if its template moves the tools or the system text into a turn.
    const std::uint32_t end_bytes = blocks[blocks.size() - 2].end_bytes;
    if (end_bytes <= request.bound_bytes || end_bytes != request.prompt.blocks[blocks.size() - 2].end_bytes)
      co_return core::Opening();
    const auto tokens = co_await ask(json, request.form);
    const auto common = std::ranges::mismatch(tokens, request.prompt.tokens).in1 - tokens.begin();
    if (common == 0) co_return core::Opening();
    const core::Opening opening{.blocks = static_cast<std::uint32_t>(blocks.size() - 1),
                                .tokens = static_cast<std::uint32_t>(common)};
    co_return opening;
  }

  // /render applies the whole request, where /tokenize has to be told what its route would do.
  Task<Tokens> ask(std::string_view body, PromptForm form) {
    const std::string_view path = form_routes.at(static_cast<std::size_t>(form)).render_path;
    Time& renders_at = renders_at_.at(static_cast<std::size_t>(form));
    if (!path.empty() && Clock::now() >= renders_at) {
      const auto rendered = co_await prober_.post(path, body);
      auto tokens = tokens_in(rendered);
      if (!tokens.empty()) co_return succeed(std::move(tokens));
      if (is_not_served(rendered)) renders_at = Clock::now() + missing_route_pause;
    }
    const engines::EventHabits& habits = backend_.build().kind->events;
    const std::string request = wire::tokenize_request(
        body, form, {.left_out = habits.tokenize_only_members, .template_arguments = habits.template_members});
    if (request.empty()) co_return Tokens();
    const auto answer = co_await prober_.post("/tokenize", request);
    auto tokens = tokens_in(answer);
    if (!tokens.empty()) co_return succeed(std::move(tokens));
    if (!answer || answer->status != 400) fail(answer);
    co_return tokens;
  }

  Tokens succeed(Tokens tokens) {
    if (std::exchange(failures_, 0) > 0) pool_.warnings.set(backend_, "kv_events_no_tokens", "");
    return tokens;
  }

  void fail(const Prober::Answer& answer) {
    if (++failures_ < tokenize_failures_max) return;
    paused_until_ = Clock::now() + tokenize_retry_pause;
    renders_at_ = {};
    const std::string cause = is_ok(answer) ? "gave no tokens" : "failed: " + describe(answer);
    pool_.warnings.set(backend_, "kv_events_no_tokens",
                       "POST /tokenize " + cause +
                           ", so text prompts cannot be matched with KV events and are routed by estimates; let the "
                           "gateway reach that path");
  }

  pool::Pool& pool_;
  const pool::Backend& backend_;
  Prober prober_;
  prompt::Reader reader_;
  std::array<Time, form_routes.size()> renders_at_{};  // a route that was missing is not tried before then
  Time detokenizes_at_;
  int failures_ = 0;  // in a row
  Time paused_until_;
};

}  // namespace

Task<> bind_prompts(std::shared_ptr<pool::Pool> pool, std::shared_ptr<const pool::Backend> backend) {
  Binder binder(*pool, *backend);
  for (Time busy_until; pool->members.has(*backend);) {
    const bool bound = co_await binder.bind_next();
    if (bound) {
      busy_until = Clock::now() + busy_time;
    } else {
      const Duration pause = Clock::now() < busy_until ? busy_pause : idle_pause;
      co_await net::sleep_for(pause);
    }
  }
}

}  // namespace warmroute::watch
