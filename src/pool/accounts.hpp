#pragma once

#include <mutex>

#include "observe/insight.hpp"
#include "pool/scheduler.hpp"
#include "pool/warnings.hpp"

namespace warmroute::pool {

// A pool's savings, figures and recent requests. They follow its events, under a lock of their own.
class Accounts {
 public:
  Accounts(Scheduler& scheduler, Warnings& warnings) : scheduler_(scheduler), warnings_(warnings) {}

  // Does nothing while another thread has the accounts.
  void catch_up() {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) read_events();
  }

  // The step sees every event so far.
  template <class Step>
  auto with(const Step& step) {
    const std::scoped_lock lock(mutex_);
    read_events();
    return step(insight_);
  }

  // `first` sees routing as the last of those events left it, so no request falls between the two.
  template <class First, class Step>
  void with(const First& first, const Step& step) {
    const std::scoped_lock lock(mutex_);
    scheduler_.change([&](Routing& routing, Time now) {
      routing.events.take(batch_);
      first(routing, now);
    });
    read_batch();
    step(insight_);
  }

 private:
  void read_events();
  void read_batch();

  Scheduler& scheduler_;
  Warnings& warnings_;
  std::mutex mutex_;
  observe::Batch batch_;
  observe::Insight insight_;
};

}  // namespace warmroute::pool
