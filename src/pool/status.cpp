#include "pool/status.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "pool/pool.hpp"

namespace warmroute::pool {
namespace {

constexpr std::size_t prefixes_shown = 20;
constexpr std::size_t replicas_per_step = 64;

void read_routing(ReplicaStatus& status, const Routing& routing, Time now) {
  const core::Router& router = routing.router;
  const core::Replica& replica = router.fleet()[status.backend->id];
  const observe::EngineFacts engine = observe::facts_of(replica);
  status.usable = replica.health.usable(now);
  status.ejected = replica.health.ejected(now);
  status.last_ejection = replica.health.last_ejection();
  status.role = replica.role;
  status.queued_prefill_seconds = replica.load.queued_work(now) / replica.load.work_per_second();
  const core::ShadowCache& cache = router.index().cache(replica.id);
  status.running_share = observe::ratio(cache.pinned_bytes(), cache.capacity_bytes()).value_or(0);
  status.membership = replica.membership;
  status.in_flight = replica.load.own_in_flight();
  status.in_flight_elsewhere = replica.load.in_flight() - status.in_flight;
  status.models = routing.listings[replica.id].models;
  status.peak_kv_saved_tokens = static_cast<double>(cache.peak_shared_bytes()) / engine.bytes_per_token;
  status.capacity_tokens = replica.learner.capacity_tokens();
  status.capacity_source = replica.learner.capacity_source();
  if (engine.prefill_tokens_per_second > 0) status.prefill_tokens_per_second = engine.prefill_tokens_per_second;
  status.decode_tokens_per_second = replica.load.token_times().among(1).per_second(now);
  status.quietest_decode = replica.load.token_times().quietest();
  if (const auto* feed = router.kv_feeds().find(replica.id)) status.kv_events = feed->status();
}

void read_accounts(PoolStatus& status, const observe::Insight& insight) {
  status.attempts = insight.all_attempts();
  status.figures = insight.total();
  status.top_prefixes = insight.prefixes().top(prefixes_shown, Clock::now());
  for (ReplicaStatus& replica : status.replicas) {
    replica.attempts = insight.attempts(replica.backend->id);
    replica.figures = insight.figures(replica.backend->id);
    replica.has_counters = insight.has_counters(replica.backend->id);
  }
}

void warn_if_oversold(PoolStatus& status) {
  const double capacity = status.units.capacity.value_or(0);
  if (capacity == 0 || status.units.sold <= capacity) return;
  status.warnings["oversold"] = fmt::format(
      "its tenants hold {:.0f} model units, and its usable replicas are measured at {:.0f}, so when all are busy each "
      "gets {:.0f}% of its units; add replicas or lower model_units",
      status.units.sold, capacity, 100 * capacity / status.units.sold);
}

}  // namespace

PoolStatus status_of(Pool& pool) {
  PoolStatus status{.name = pool.name, .costs = *pool.costs.get()};
  const auto backends = pool.members.shown();
  status.replicas.reserve(backends.size());
  for (const auto& backend : backends) status.replicas.push_back({.backend = backend});
  for (std::span rest(status.replicas); !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), replicas_per_step));
    pool.scheduler.read([some](const Routing& routing, Time now) {
      for (ReplicaStatus& replica : some) read_routing(replica, routing, now);
    });
    rest = rest.subspan(some.size());
  }
  pool.scheduler.read([&](const Routing& routing, Time now) {
    status.policy = routing.policy.kind;
    status.index_bytes = routing.router.index().size_bytes();
    status.queued = routing.router.waiting();
    status.age = now - pool.made_at;
    status.warming = routing.warmer.status();
    status.units = routing.router.units().totals(routing.router.fleet(), now);
    status.overload = routing.router.overload(now);
    status.split = routing.router.split_status(now);
  });
  status.units.wanted_replicas = std::max(status.units.wanted_replicas, status.overload.wanted_replicas);
  // Last, so that a request that is no longer in flight has been counted.
  pool.accounts.with([&](const observe::Insight& insight) { read_accounts(status, insight); });
  status.warnings = pool.warnings.of_pool();
  for (ReplicaStatus& replica : status.replicas) {
    replica.warnings = pool.warnings.of(*replica.backend);
    status.peak_kv_saved_tokens += replica.peak_kv_saved_tokens;
  }
  warn_if_oversold(status);
  return status;
}

}  // namespace warmroute::pool
