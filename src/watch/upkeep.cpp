#include "watch/upkeep.hpp"

#include "net/loop.hpp"

namespace warmroute::watch {
namespace {

constexpr Duration upkeep_interval = 1s;

bool admit_waiting(const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  bool needs_looks = false;
  for (const auto& pool : snapshot->directory.pools()) {
    pool->accounts.catch_up();
    needs_looks = pool::admit_waiting(*pool) || needs_looks;
  }
  return needs_looks;
}

}  // namespace

Task<> keep_up(runtime::Runtime& runtime) {
  for (;;) {
    runtime.crash_suspects().expire(Clock::now());
    const Duration pause = admit_waiting(runtime) ? core::Router::look_interval : upkeep_interval;
    co_await net::sleep_for(pause);
  }
}

}  // namespace warmroute::watch
