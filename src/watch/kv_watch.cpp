#include <algorithm>
#include <utility>

#include "net/loop.hpp"
#include "prompt/reader.hpp"
#include "watch/kv_subscription.hpp"
#include "watch/prober.hpp"
#include "watch/replica_watch.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::watch {
namespace {

using core::FeedState;
using core::KvFeed;

// The backlog is polled, so that a request never has to wake this thread.
constexpr Duration busy_pause = 2ms;
constexpr Duration idle_pause = 25ms;
constexpr Duration busy_time = 1s;
constexpr Duration review_interval = 200ms;
constexpr Duration connect_time = 2s;
constexpr int tokenize_failures_max = 4;
constexpr Duration tokenize_retry_pause = 5s;

class PoolSink final : public KvEventSink {
 public:
  PoolSink(std::shared_ptr<runtime::Pool> pool, std::shared_ptr<const runtime::Backend> backend)
      : pool_(std::move(pool)), backend_(std::move(backend)) {}

  void connected(bool is_connected) override {
    update([&](KvFeed& feed, Time) { feed.connected(is_connected); });
  }
  // The lock is taken for each event, so that a large batch holds up no request.
  void batch(std::span<const KvEvent> events) override {
    for (const KvEvent& event : events) update([&](KvFeed& feed, Time now) { feed.apply(event, now); });
    update([](KvFeed& feed, Time now) { feed.settle(now); });
  }
  void restarted() override {
    update([](KvFeed& feed, Time) { feed.restarted(); });
  }
  void lost() override {
    update([](KvFeed& feed, Time) { feed.lost(); });
  }
  void skipped(std::uint64_t malformed, std::uint64_t of_unknown_type) override {
    update([&](KvFeed& feed, Time) { feed.skipped(malformed, of_unknown_type); });
  }

 private:
  void update(const std::function<void(KvFeed&, Time)>& change) { pool_->update_kv_feed(*backend_, change); }

  std::shared_ptr<runtime::Pool> pool_;
  std::shared_ptr<const runtime::Backend> backend_;
};

// Asks a replica what tokens it makes of the requests that it was sent, one at a time.
class Binder {
 public:
  Binder(runtime::Pool& pool, const runtime::Backend& backend) : pool_(pool), backend_(backend), prober_(backend) {}

  net::Task<> bind(runtime::UnboundPrompt& request) {
    core::TokenizedPrompt& prompt = request.prompt;
    if (wire::has_hidden_cache_keys(request.body)) co_return;
    if (prompt.open_ended) prompt.tokens = wire::read_token_ids(request.body);
    if (prompt.tokens.empty() && Clock::now() >= paused_until_)
      prompt.tokens = co_await ask(request.body, !prompt.open_ended);
    if (!prompt.tokens.empty() && !prompt.open_ended) prompt.opening = co_await measure_opening(request);
    pool_.update_kv_feed(backend_, [&](KvFeed& feed, Time now) {
      if (prompt.tokens.empty()) return feed.note_unbound(1);
      feed.offer(std::move(prompt), now);
    });
  }

 private:
  // Tokens come without their places in the text. A second call finds the one place that matters most.
  net::Task<core::Opening> measure_opening(const runtime::UnboundPrompt& request) {
    std::string body = wire::opening_request(request.body);
    if (body.empty()) co_return core::Opening();
    const std::size_t size = body.size();
    body.append(prompt::padding_bytes, ' ');
    const std::string_view json(body.data(), size);
    const auto blocks = reader_.read(prompt::Api::chat, json).blocks;
    if (blocks.size() < 2 || blocks[blocks.size() - 2].end_bytes <= request.bound_bytes) co_return core::Opening();
    const auto tokens = co_await ask(json, /*chat=*/true);
    const auto common = std::ranges::mismatch(tokens, request.prompt.tokens).in1 - tokens.begin();
    if (common == 0) co_return core::Opening();
    const core::Opening opening{.blocks = static_cast<std::uint32_t>(blocks.size() - 1),
                                .tokens = static_cast<std::uint32_t>(common)};
    co_return opening;
  }

  // /render applies the whole request, where /tokenize overlooks some of its options.
  net::Task<std::vector<std::uint32_t>> ask(std::string_view body, bool chat) {
    if (renders_ && chat) {
      const auto rendered = co_await prober_.post("/v1/chat/completions/render", body);
      auto tokens = tokens_in(rendered);
      if (!tokens.empty()) co_return succeed(std::move(tokens));
      renders_ = !rendered || rendered->status == 400 || rendered->status >= 500;
    }
    const auto answer = co_await prober_.post("/tokenize", body);
    auto tokens = tokens_in(answer);
    if (!tokens.empty()) co_return succeed(std::move(tokens));
    const bool bad_request = answer && answer->status == 400;
    if (!bad_request && ++failures_ >= tokenize_failures_max) {
      paused_until_ = Clock::now() + tokenize_retry_pause;
      renders_ = true;
      const std::string cause = is_ok(answer) ? "gave no tokens" : "failed: " + describe(answer);
      pool_.set_warning(backend_, "kv_events_no_tokens",
                        "POST /tokenize " + cause +
                            ", so text prompts cannot be matched with KV events and are routed by estimates; let the "
                            "gateway reach that path");
    }
    co_return tokens;
  }

  static std::vector<std::uint32_t> tokens_in(const Prober::Answer& answer) {
    return is_ok(answer) ? wire::read_token_ids(answer->body) : std::vector<std::uint32_t>();
  }

  std::vector<std::uint32_t> succeed(std::vector<std::uint32_t> tokens) {
    if (std::exchange(failures_, 0) > 0) pool_.set_warning(backend_, "kv_events_no_tokens", "");
    return tokens;
  }

  runtime::Pool& pool_;
  const runtime::Backend& backend_;
  Prober prober_;
  prompt::Reader reader_;
  bool renders_ = true;
  int failures_ = 0;  // in a row
  Time paused_until_;
};

net::Task<> bind_prompts(std::shared_ptr<runtime::Pool> pool, std::shared_ptr<const runtime::Backend> backend) {
  Binder binder(*pool, *backend);
  for (Time busy_until; pool->has(*backend);) {
    if (auto request = pool->take_unbound(*backend)) {
      co_await binder.bind(*request);
      busy_until = Clock::now() + busy_time;
    } else {
      const Duration pause = Clock::now() < busy_until ? busy_pause : idle_pause;
      co_await net::sleep_for(pause);
    }
  }
}

void warn_of_feed(runtime::Pool& pool, const runtime::Backend& backend, const core::FeedStatus& status) {
  const auto warn = [&](const char* code, bool applies, const std::string& message) {
    pool.set_warning(backend, code, applies ? message : "");
  };
  warn("kv_events_disconnected", status.state == FeedState::disconnected,
       "nothing answers at " + backend.kv_events +
           ", so the cache is estimated; check kv_events against the engine's --kv-events-config");
  warn("kv_events_silent", status.state == FeedState::silent,
       "the engine computes prompts and announces no blocks, so the cache is estimated; check that kv_events is this "
       "replica's port and that enable_kv_cache_events is true");
  warn("kv_events_disagree", status.state == FeedState::disagreeing,
       "KV events keep disagreeing with the engine's replies or tokens, so the cache is estimated until they agree; "
       "check that kv_events is this replica's port and that /tokenize uses the chat template that requests get");
  warn("kv_events_overflow", status.overflows > 0,
       "the engine has announced more blocks than fit in memory, so all were dropped; raise limits.index_size");
}

}  // namespace

net::Task<> watch_kv_events(std::shared_ptr<runtime::Pool> pool, std::shared_ptr<const runtime::Backend> backend) {
  pool->start_kv_feed(*backend);
  const KvSubscription subscription(backend->kv_events, backend->kv_events_replay,
                                    std::make_shared<PoolSink>(pool, backend));
  net::spawn(bind_prompts(pool, backend));
  for (const Time started = Clock::now(); pool->has(*backend);) {
    core::FeedStatus status;
    pool->update_kv_feed(*backend, [&status](KvFeed& feed, Time now) {
      feed.review(now);
      status = feed.status();
    });
    if (status.state != FeedState::disconnected || Clock::now() > started + connect_time) {
      warn_of_feed(*pool, *backend, status);
    }
    co_await net::sleep_for(review_interval);
  }
}

}  // namespace warmroute::watch
