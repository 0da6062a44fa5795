#pragma once

#include <pthread.h>

#include <csignal>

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

  void hold() const { pthread_sigmask(SIG_BLOCK, &signals_, nullptr); }
  // Until the next `hold`, they end the process at once.
  void let_through() const { pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr); }

  void wait() const {
    int received = 0;
    sigwait(&signals_, &received);
  }

  // Like `wait`, but returns at once.
  [[nodiscard]] bool arrived() const {
    const timespec no_time{};
    return sigtimedwait(&signals_, nullptr, &no_time) > 0;
  }

 private:
  sigset_t signals_{};
};

}  // namespace warmroute::app
