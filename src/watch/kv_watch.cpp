#include <utility>

#include "net/loop.hpp"
#include "watch/kv_binder.hpp"
#include "watch/kv_subscription.hpp"
#include "watch/replica_watch.hpp"

namespace warmroute::watch {
namespace {

using core::FeedState;
using core::KvFeed;

constexpr Duration review_interval = 200ms;
constexpr Duration connect_time = 2s;

class PoolSink final : public KvEventSink {
 public:
  PoolSink(std::shared_ptr<pool::Pool> pool, std::shared_ptr<const pool::Backend> backend)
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
  void update(const std::function<void(KvFeed&, Time)>& change) { pool_->kv_events.update_feed(*backend_, change); }

  std::shared_ptr<pool::Pool> pool_;
  std::shared_ptr<const pool::Backend> backend_;
};

void warn_of_feed(pool::Pool& pool, const pool::Backend& backend, const core::FeedStatus& status) {
  const auto warn = [&](const char* code, bool applies, const std::string& message) {
    pool.warnings.set(backend, code, applies ? message : "");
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
       "the engine has announced more blocks than fit in memory, so all were dropped; raise limits.index_size, or give "
       "SGLang a larger --page-size");
}

}  // namespace

Task<> watch_kv_events(std::shared_ptr<pool::Pool> pool, std::shared_ptr<const pool::Backend> backend) {
  pool->kv_events.start_feed(*backend);
  const KvSubscription subscription(backend->kv_events, backend->kv_events_replay,
                                    std::make_shared<PoolSink>(pool, backend));
  net::spawn(bind_prompts(pool, backend));
  for (const Time started = Clock::now(); pool->members.has(*backend);) {
    core::FeedStatus status;
    pool->kv_events.update_feed(*backend, [&status](KvFeed& feed, Time now) {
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
