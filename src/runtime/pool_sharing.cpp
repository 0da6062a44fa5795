// What a Pool tells other gateways, and hears of them.

#include "runtime/pool.hpp"

namespace warmroute::runtime {

void Pool::update_sharing(const std::function<void(core::Sharing&, Time)>& update) {
  const std::scoped_lock lock(mutex_);
  const Time now = Clock::now();
  update(router_.sharing(), now);
  router_.admit_waiting(now);
  wake_waiters();
}

std::optional<core::News> Pool::take_news() {
  const std::scoped_lock lock(mutex_);
  return router_.sharing().take_news();
}

std::optional<Hash> Pool::hear(const core::News& news) {
  const std::scoped_lock lock(mutex_);
  router_.hear(news, Clock::now());
  wake_waiters();
  return router_.sharing().take_stranger();
}

}  // namespace warmroute::runtime
