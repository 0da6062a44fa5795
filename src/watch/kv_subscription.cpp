#include "watch/kv_subscription.hpp"

#ifdef WARMROUTE_ZEROMQ
#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "watch/kv_sockets.hpp"

namespace warmroute::watch {
namespace {

struct FollowedFeed {
  FollowedFeed(std::string endpoint, std::string replay_endpoint, std::shared_ptr<KvEventSink> to)
      : sink(std::move(to)), sockets(std::move(endpoint), std::move(replay_endpoint), *sink) {}

  std::mutex serving;
  std::atomic<bool> stopped = false;
  std::shared_ptr<KvEventSink> sink;
  KvSockets sockets;
};

// It runs while anything is subscribed to.
class FeedThread {
 public:
  static std::shared_ptr<FeedThread> shared() {
    static std::mutex mutex;
    static std::weak_ptr<FeedThread> running;
    const std::scoped_lock lock(mutex);
    auto thread = running.lock();
    if (!thread) running = thread = std::make_shared<FeedThread>();
    return thread;
  }

  void add(std::shared_ptr<FollowedFeed> feed) {
    const std::scoped_lock lock(mutex_);
    newcomers_.push_back(std::move(feed));
  }

 private:
  using Feeds = std::vector<std::shared_ptr<FollowedFeed>>;

  static constexpr long tick_ms = 50;  // for deadlines and for feeds that come and go; batches wait for no tick
  static constexpr int sockets_max = 65'536;

  void run(const std::stop_token& stop) {
    Feeds feeds;
    while (!stop.stop_requested()) {
      std::erase_if(feeds, [](const auto& feed) { return feed->stopped.load(); });
      {
        const std::scoped_lock lock(mutex_);
        feeds.insert(feeds.end(), newcomers_.begin(), newcomers_.end());
        newcomers_.clear();
      }
      serve(feeds);
    }
  }

  void serve(const Feeds& feeds) {
    std::vector<zmq::pollitem_t> items;
    std::vector<std::size_t> starts{0};
    for (const auto& feed : feeds) {
      feed->sockets.list(items);
      starts.push_back(items.size());
    }
    if (zmq_poll(items.data(), static_cast<int>(items.size()), tick_ms) < 0) return;  // a signal came
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      const auto own = std::span(items).subspan(starts[i], starts[i + 1] - starts[i]);
      const bool readable = std::ranges::any_of(own, [](const auto& item) { return item.revents != 0; });
      const std::scoped_lock lock(feeds[i]->serving);
      if (!feeds[i]->stopped) feeds[i]->sockets.serve(context_, readable, Clock::now());
    }
  }

  zmq::context_t context_{/*io_threads=*/1, sockets_max};
  std::mutex mutex_;
  Feeds newcomers_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace

struct KvSubscription::State {
  std::shared_ptr<FeedThread> thread = FeedThread::shared();
  std::shared_ptr<FollowedFeed> feed;  // its sockets must close before the thread's context
};

KvSubscription::KvSubscription(std::string endpoint, std::string replay_endpoint, std::shared_ptr<KvEventSink> sink)
    : state_(std::make_unique<State>()) {
  state_->feed = std::make_shared<FollowedFeed>(std::move(endpoint), std::move(replay_endpoint), std::move(sink));
  state_->thread->add(state_->feed);
}

KvSubscription::~KvSubscription() {
  state_->feed->stopped = true;
  const std::scoped_lock lock(state_->feed->serving);
  state_->feed->sink.reset();
}

}  // namespace warmroute::watch
#else
namespace warmroute::watch {

// Without ZeroMQ the settings refuse every feed, so nothing subscribes.
struct KvSubscription::State {};
KvSubscription::KvSubscription(std::string, std::string, std::shared_ptr<KvEventSink>) {}
KvSubscription::~KvSubscription() = default;

}  // namespace warmroute::watch
#endif
