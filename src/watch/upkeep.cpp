#include "watch/upkeep.hpp"

#include "net/loop.hpp"

namespace warmroute::watch {
namespace {

constexpr Duration queue_look_interval = 50ms;
constexpr Duration tenants_look_interval = 1s;

Duration look_at_pools(const runtime::Snapshot& snapshot) {
  for (const auto& pool : snapshot.directory.pools()) pool->accounts.catch_up();
  if (snapshot.settings->tenants.empty()) return tenants_look_interval;
  for (const auto& pool : snapshot.directory.pools()) {
    pool::admit_waiting(*pool);
  }
  return queue_look_interval;
}

}  // namespace

Task<> keep_up(runtime::Runtime& runtime) {
  for (;;) {
    runtime.crash_suspects().expire(Clock::now());
    const Duration pause = look_at_pools(*runtime.snapshot());
    co_await net::sleep_for(pause);
  }
}

}  // namespace warmroute::watch
