#include "pool/scheduler.hpp"

#include <random>

namespace warmroute::pool {

Routing::Routing(const PolicySettings& settings)
    : policy(settings),
      router(core::make_policy(settings, std::random_device()())),
      events(router, std::random_device()()) {
  router.set_observer(&events);
}

void Routing::set_policy(const PolicySettings& settings) {
  if (std::exchange(policy, settings) != settings) router.set_policy(core::make_policy(policy, std::random_device()()));
}

void Routing::wake_waiters() {
  for (const auto& admission : router.take_admissions()) {
    Waiter& waiter = waiters[admission.ticket];
    waiter.admission = admission;
    if (waiter.wake) waiter.wake();
  }
}

}  // namespace warmroute::pool
