#include "pool/kv_events.hpp"

namespace warmroute::pool {

template <class Step>
void KvEvents::with_feed(const Backend& backend, const Step& step) {
  scheduler_.change(backend, [&](Routing& routing, Time now) {
    if (core::KvFeed* feed = routing.router.kv_feeds().find(backend.id)) step(*feed, routing.router, now);
  });
}

void KvEvents::start_feed(const Backend& backend) {
  scheduler_.change(backend, [&](Routing& routing, Time) {
    core::KvFeeds& feeds = routing.router.kv_feeds();
    std::erase_if(unbound_, [&](const auto& each) { return feeds.find(each.first) == nullptr; });
    feeds.start(backend.id);
    are_followed_ = true;
  });
}

void KvEvents::update_feed(const Backend& backend, const std::function<void(core::KvFeed&, Time)>& update) {
  with_feed(backend, [&](core::KvFeed& feed, core::Router& router, Time now) {
    update(feed, now);
    router.heed_kv_feed(backend.id);
  });
}

void KvEvents::add_unbound(const Backend& backend, UnboundPrompt prompt) {
  with_feed(backend, [&](core::KvFeed& feed, core::Router&, Time) {
    feed.note_unbound(unbound_[backend.id].push(std::move(prompt)));
  });
}

std::optional<UnboundPrompt> KvEvents::take_unbound(const Backend& backend) {
  std::optional<UnboundPrompt> next;
  with_feed(backend, [&](core::KvFeed& feed, core::Router&, Time now) {
    do {
      next = unbound_[backend.id].pop();
    } while (next && !feed.wants_tokens(next->prompt.blocks, now));
    if (next) next->bound_bytes = feed.bound_bytes(next->prompt.blocks);
  });
  return next;
}

}  // namespace warmroute::pool
