#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "pool/sharing.hpp"
#include "runtime/runtime.hpp"
#include "watch/sharing/retention.hpp"
#include "watch/sharing/store.hpp"
#include "watch/sharing/unknown_replicas.hpp"

namespace warmroute::watch {

// Shares a gateway's state through Redis for as long as it exists. One thread tells and another listens, so no request
// ever waits for Redis.
class Link {
 public:
  // Returns when it has caught up or found Redis down, or after a few seconds.
  explicit Link(runtime::Runtime& runtime);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  [[nodiscard]] const config::SharedState& settings() const { return settings_; }

 private:
  // In telling.cpp.
  void tell(const std::stop_token& stop);
  Result<> check_in(Store& store);
  Result<> send_updates(Store& store, Duration patience);
  void follow(const Store::Members& members);

  // In listening.cpp.
  void listen(const std::stop_token& stop);
  void take_in(const std::vector<Store::Entry>& entries, Time epoch);

  // Each thread has its own.
  void set_trouble(std::string& own, const Result<>& result);
  void report();
  void pause(const std::stop_token& stop, Duration time);

  runtime::Runtime& runtime_;
  const config::SharedState settings_;
  const core::GatewayId self_;

  // Of the telling thread.
  std::vector<Store::Batch> unsent_;
  Time checked_in_at_;
  Time first_since_ = never;  // among the gateways
  bool warms_ = false;
  Store::Members members_;
  Time troubled_at_;

  std::mutex mutex_;  // for what follows
  std::condition_variable_any changed_;
  runtime::SharingStatus status_;
  std::string telling_trouble_;
  std::string listening_trouble_;
  bool logged_down_ = false;
  std::size_t replicas_ = 0;
  Time unreadable_at_;
  UnknownReplicas unknown_replicas_;
  std::array<Retention, 2> retention_;  // by topic

  std::jthread teller_;
  std::jthread listener_;
};

}  // namespace warmroute::watch
