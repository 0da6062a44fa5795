#include "pool/pool.hpp"

#include <algorithm>
#include <thread>

namespace warmroute::pool {
namespace {

std::vector<core::Share> shares_of(const std::vector<config::Tenant>& tenants, const Models& models) {
  std::vector<core::Share> shares;
  if (tenants.empty()) return shares;
  const auto listings = models.of_all();
  for (const config::Tenant& tenant : tenants) {
    const auto may_use = [&](const std::string& name) { return config::may_use(&tenant, name); };
    const auto is_open = [&](const wire::ModelEntry& model) {
      return may_use(model.id) || std::ranges::any_of(model.aliases, may_use);
    };
    const auto serves_it = [&](const ReplicaListing& listing) {
      return listing.models->empty() || std::ranges::any_of(*listing.models, is_open);
    };
    shares.push_back({.tenant = tenant.id(),
                      .units = tenant.model_units,
                      .batch = tenant.service_class == config::TenantClass::batch,
                      .sold = std::ranges::any_of(listings, serves_it)});
  }
  return shares;
}

}  // namespace

Pool::Pool(const config::Pool& settings, std::shared_ptr<core::Charges> its_charges)
    : name(settings.name), charges(std::move(its_charges)), scheduler(settings.policy) {
  scheduler.change([this](Routing& routing, Time) { routing.router.units().set_charges(charges.get()); });
  configure(settings);
}

void Pool::configure(const config::Pool& settings) {
  response_cache.configure(settings);
  const bool finds_prefixes = settings.keep_warm == config::KeepWarm::automatic;
  warnings.set("warm_prefix", warming.configure(settings.warm, finds_prefixes, settings.keep_warm_bytes_max));
  scheduler.change([&](Routing& routing, Time) { routing.set_policy(settings.policy); });
  hashed_head_bytes = settings.policy.kind == PolicyKind::prefix_hash ? settings.policy.prefix_length : 0;
  asks_for_usage = settings.ask_for_usage;
  pulls_prefixes = settings.pull_prefixes != config::PrefixPull::off;
  resumes_streams = settings.resume_streams;
  costs.set(std::make_shared<const config::Costs>(settings.costs));
  members.configure(settings);
}

void Pool::set_limits(const config::Settings& settings) {
  const config::Limits& limits = settings.limits;
  const auto own = std::ranges::find(settings.pools, name, &config::Pool::name);
  if (own == settings.pools.end()) return;
  accounts.with(
      [&](observe::Insight& insight) { insight.configure(limits.index_bytes_max / 2, own->costs.gpus_per_replica); });
  const core::RouterLimits wanted{
      .index_bytes_max = limits.index_bytes_max,
      .in_flight_max = own->in_flight_max,
      .queue = {.requests_max = limits.queue_requests_max,
                .bytes_max = limits.queue_bytes_max,
                .timeout = limits.queue_timeout},
      .retries = {.per_request = limits.retries,
                  .traffic_share = limits.retry_percent / 100.0,
                  .per_second = static_cast<double>(limits.retries_per_second)},
      .hang_timeout = limits.hang_timeout,
      .tenants = shares_of(settings.tenants, models),
      .queued_prefill_max = own->queued_prefill_max,
      .cache_wait_max = limits.cache_wait,
      .slo = own->slo,
      .split = {.rule = own->split, .pulls_prefixes = own->pull_prefixes != config::PrefixPull::off}};
  scheduler.change([&](Routing& routing, Time now) {
    routing.router.set_limits(wanted);
    routing.router.admit_waiting(now);
  });
}

core::Forecast forecast(Pool& pool, const Fingerprint& prompt) {
  return pool.scheduler.change([&](Routing& routing, Time now) { return routing.router.forecast(prompt, now); });
}

core::TenantUse use_of(const Pool& pool, Hash tenant) {
  return pool.scheduler.read(
      [&](const Routing& routing, Time now) { return routing.router.units().use_of(tenant, now); });
}

std::unordered_map<Hash, core::TenantUse> take_new_use(Pool& pool) {
  return pool.scheduler.change([](Routing& routing, Time) { return routing.router.units().take_new_use(); });
}

bool admit_waiting(Pool& pool) {
  return pool.scheduler.change([](Routing& routing, Time now) {
    routing.router.admit_waiting(now);
    return routing.router.needs_looks(now);
  });
}

void open_gate(Pool& pool) {
  pool.scheduler.change([](Routing& routing, Time now) { routing.router.open_gate(now); });
}

void import_index(Pool& pool, const core::SavedIndex& saved) {
  pool.scheduler.change([&](Routing& routing, Time now) { routing.router.import_index(saved, now); });
}

core::SavedIndex export_index(const Pool& pool) {
  core::SavedIndex estimates;
  for (std::size_t part = 0; part < core::SavedIndex::parts; ++part) {
    std::this_thread::sleep_for(50us);  // the lock is not fair, so taking it again at once would starve the workers
    pool.scheduler.read([&](const Routing& routing, Time) { routing.router.export_index(part, estimates); });
  }
  return estimates;
}

}  // namespace warmroute::pool
