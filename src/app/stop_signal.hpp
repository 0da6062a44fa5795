#pragma once

#include <pthread.h>

#include <csignal>

#include "base/time.hpp"

namespace warmroute::app {

// Holds back SIGINT and SIGTERM. Threads inherit that, so make it before starting any.
class StopSignal {
 public:
  StopSignal() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    hold();
  }

  // Holds back one more, which is then reported like them.
  void add(int signal) {
    sigaddset(&signals_, signal);
    hold();
  }

  void hold() const { pthread_sigmask(SIG_BLOCK, &signals_, nullptr); }
  // Until the next `hold`, they end the process at once.
  void let_through() const { pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr); }

  void wait() const {
    int received = 0;
    sigwait(&signals_, &received);
  }

  // The signal's number, or a negative one if none comes in time.
  [[nodiscard]] int next(Duration patience) const {
    const timespec time{.tv_sec = patience / 1s, .tv_nsec = patience % 1s / 1ns};
    return sigtimedwait(&signals_, nullptr, &time);
  }

  // Like `wait`, but returns at once.
  [[nodiscard]] bool arrived() const { return next({}) > 0; }

 private:
  sigset_t signals_{};
};

}  // namespace warmroute::app
