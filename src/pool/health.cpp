#include "pool/health.hpp"

#include <algorithm>

#include "telemetry/log.hpp"

namespace warmroute::pool {
namespace {

bool any_usable_of(std::span<const core::ReplicaId> replicas, const core::Fleet& fleet, Time now) {
  return std::ranges::any_of(replicas, [&](core::ReplicaId id) { return fleet[id].health.usable(now); });
}

}  // namespace

void Health::observe(const Backend& backend, core::Probe probe) {
  scheduler_.change(backend, [&](Routing& routing, Time now) { routing.router.observe(backend.id, probe, now); });
  warnings_.set(backend, "connect_failed", "");
  log_ejection(backend);
}

void Health::observe(const Backend& backend, const EngineReport& report) {
  std::optional<observe::EngineFacts> engine;
  observe::CounterShare::Moment moment;
  const auto tell_router = [&](Routing& routing, Time now) {
    if (!routing.has(backend)) return;
    routing.router.observe(backend.id, report, now);
    const core::Replica& replica = routing.router.fleet()[backend.id];
    engine = observe::facts_of(replica);
    moment = {.running_tokens = static_cast<double>(replica.load.running_bytes()) / engine->bytes_per_token,
              .shared = replica.load.shared_with_others(now)};
  };
  accounts_.with(tell_router, [&](observe::Insight& insight) {
    if (engine) insight.observe(backend.id, *engine, report, moment);
  });
  warnings_.set(backend, "prefix_caching_off",
                report.prefix_caching.value_or(true)
                    ? ""
                    : "the engine reports that prefix caching is off, so no prompt is "
                      "reused; start vLLM with --enable-prefix-caching, or SGLang without --disable-radix-cache");
}

void Health::observe_sleep(const Backend& backend, const std::string& why) {
  const bool asleep = !why.empty();
  backend.is_asleep.set(asleep);
  scheduler_.change(backend, [&](Routing& routing, Time now) {
    core::Router& router = routing.router;
    if (router.fleet()[backend.id].health.asleep() != asleep) router.observe_sleep(backend.id, asleep, now);
  });
  warnings_.set(backend, "asleep", why);
}

// The next probe may be seconds away, and may find the replica back.
void Health::warn_unreachable(const Backend& backend) {
  const bool was_usable = scheduler_.read(
      [&](const Routing& routing, Time now) { return routing.router.fleet()[backend.id].health.usable(now); });
  if (!was_usable) return;
  warnings_.set(backend, "connect_failed",
                "a request could not connect to it, so it counts as down until a probe passes");
}

void Health::log_ejection(const Backend& backend) {
  bool ejected = false;
  bool returned = false;
  core::Outcome cause = core::Outcome::errored;
  scheduler_.change([&](Routing& routing, Time now) {
    if (routing.backends[backend.id].get() != &backend) return;
    const core::Replica& replica = routing.router.fleet()[backend.id];
    logged_.resize(routing.backends.size());
    Logged& logged = logged_[backend.id];
    if (logged.replica != replica.key || logged.ejections > replica.health.ejections())
      logged = {.replica = replica.key};
    ejected = std::exchange(logged.ejections, replica.health.ejections()) != replica.health.ejections();
    returned = (ejected || logged.owes_return) && replica.health.usable(now);
    logged.owes_return = (ejected || logged.owes_return) && !returned;
    cause = replica.health.last_ejection().value_or(core::Health::Ejection()).cause;
  });
  if (ejected) {
    telemetry::log(telemetry::Level::warning, "{} ({}) is ejected: {}", backend.name, to_string(backend.url),
                   core::ejection_text(cause));
  }
  if (returned) {
    telemetry::log(telemetry::Level::info, "{} ({}) is back, with one request at a time until one succeeds",
                   backend.name, to_string(backend.url));
  }
}

bool Health::any_usable() const {
  return scheduler_.read([](const Routing& routing, Time now) {
    return any_usable_of(routing.router.fleet().active(), routing.router.fleet(), now);
  });
}

bool Health::any_usable(std::string_view model) const {
  return scheduler_.read([model](const Routing& routing, Time now) {
    return any_usable_of(routing.router.fleet().serving(model), routing.router.fleet(), now);
  });
}

std::vector<std::shared_ptr<const Backend>> Health::usable_backends() const {
  return scheduler_.read([](const Routing& routing, Time now) {
    std::vector<std::shared_ptr<const Backend>> backends;
    for (const core::ReplicaId id : routing.router.fleet().active()) {
      if (routing.router.fleet()[id].health.usable(now)) backends.push_back(routing.backends[id]);
    }
    return backends;
  });
}

bool Health::is_stalled(const Backend& backend) const {
  return scheduler_.read([&](const Routing& routing, Time now) {
    const core::Replica& replica = routing.router.fleet()[backend.id];
    return replica.load.own_in_flight() > 0 && !replica.health.is_working(now);
  });
}

}  // namespace warmroute::pool
