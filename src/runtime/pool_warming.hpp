#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "insight/insight.hpp"
#include "prompt/reader.hpp"
#include "warming/warmer.hpp"

namespace warmroute::runtime {

// A pool's Warmer under that pool's lock, with the real clock. Any thread may call it, unless a comment says otherwise.
class PoolWarming {
 public:
  // `on_room` is called with the lock held, when a waiting request may have been placed.
  PoolWarming(std::mutex& mutex, core::Router& router, insight::Insight& insight, std::function<void()> on_room)
      : mutex_(mutex), router_(router), insight_(insight), on_room_(std::move(on_room)), warmer_(router) {}

  // One thread at a time. Returns what is wrong with the prefixes that it left out.
  std::string configure(const std::vector<std::string>& declared, bool automatic, std::size_t text_bytes_max);
  void set_models(std::shared_ptr<const prompt::Models> models);
  // For when another gateway does the warming.
  void set_standby(bool standby);
  std::optional<std::uint64_t> declare(const warming::SharedRequest& request);
  bool withdraw(std::uint64_t id);
  void suspect_restart(core::ReplicaId replica);

  // With the lock held, just before the Router gets a real request.
  std::optional<Block> note(const Fingerprint& prompt, Time now) { return warmer_.note(prompt, now); }
  // Copies the body of a request for which note() gave `end`.
  void offer(prompt::Api api, std::string_view body, Block end, core::Ticket ticket);
  // Its first attempt has ended. Only the text of one that was served is ever sent again.
  void settle(core::Ticket ticket, bool served);

  [[nodiscard]] bool in_use() const;
  // Also reads the bodies on offer, so it is not for a worker thread.
  std::vector<warming::Order> plan();
  void finish(const warming::Order& order, core::Outcome outcome, const Usage& usage);
  // Names the prefixes under which engines broke. Empty if there are none.
  [[nodiscard]] std::string alarm() const;

  // With the lock held.
  [[nodiscard]] warming::Status status() const { return warmer_.status(); }

 private:
  struct Sample {
    prompt::Api api;
    std::string body;
    Block end;
  };

  std::mutex& mutex_;
  core::Router& router_;
  insight::Insight& insight_;
  std::function<void()> on_room_;
  warming::Warmer warmer_;
  std::shared_ptr<const prompt::Models> models_ = std::make_shared<prompt::Models>();
  std::map<core::Ticket, Sample> offered_;  // of requests that have not ended
  std::deque<Sample> samples_;
  std::size_t sample_bytes_ = 0;  // of both
};

}  // namespace warmroute::runtime
