#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>

#include "pool/scheduler.hpp"
#include "pool/unbound_prompts.hpp"

namespace warmroute::pool {

// The way into a pool for KV events, and for the prompts to be bound to them. Any thread may call it.
class KvEvents {
 public:
  explicit KvEvents(Scheduler& scheduler) : scheduler_(scheduler) {}

  [[nodiscard]] bool are_followed() const { return are_followed_; }
  void start_feed(const Backend& backend);
  // `update` runs under the routing lock.
  void update_feed(const Backend& backend, const std::function<void(core::KvFeed&, Time)>& update);
  void add_unbound(const Backend& backend, UnboundPrompt prompt);
  std::optional<UnboundPrompt> take_unbound(const Backend& backend);

 private:
  template <class Step>
  void with_feed(const Backend& backend, const Step& step);

  Scheduler& scheduler_;
  std::atomic<bool> are_followed_ = false;
  std::map<core::ReplicaId, UnboundPrompts> unbound_;  // only for the scheduler's steps
};

}  // namespace warmroute::pool
