#pragma once

#include <functional>
#include <memory>

#include "net/loop.hpp"

namespace warmroute {

// A request's wait for another thread: for room in a pool, or for more of a shared answer.
class Turn {
 public:
  // Begins a wait, and returns what ends it from any thread.
  std::function<void()> begin() {
    event_ = std::make_shared<net::Event>();
    return [loop = &net::Loop::current(), weak = std::weak_ptr(event_)] {
      loop->post([weak] {
        if (const auto event = weak.lock()) event->set();
      });
    };
  }

  void interrupt() {
    if (event_) event_->set();
  }

  // Only after `begin`.
  net::Event& event() { return *event_; }

 private:
  std::shared_ptr<net::Event> event_;
};

// What ends a request's waits before their time.
struct Waits {
  [[nodiscard]] bool are_ended() const { return client_left || is_cut_off; }

  void end() {
    turn.interrupt();
    if (interrupt) interrupt();
  }

  Turn turn;
  std::function<void()> interrupt;  // ends any other wait that is in progress
  bool client_left = false;
  bool is_cut_off = false;  // the gateway is stopping
};

}  // namespace warmroute
