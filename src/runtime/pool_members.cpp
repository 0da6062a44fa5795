#include <algorithm>
#include <random>
#include <unordered_map>

#include "config/replicas.hpp"
#include "runtime/pool.hpp"

// The part of Pool that changes which replicas it has.
namespace warmroute::runtime {

using Membership = core::Replica::Membership;

void Pool::configure(const config::Pool& settings) {
  if (std::exchange(tls_, settings.tls) != settings.tls) tls_context_.reset();
  std::vector<Wanted> wanted;
  for (const auto& backend : settings.backends) want(settings, backend, nullptr, wanted);
  response_cache_.configure(settings);
  const bool finds_prefixes = settings.keep_warm == config::KeepWarm::automatic;
  set_warning("warm_prefix", warming_.configure(settings.warm, finds_prefixes, settings.keep_warm_bytes_max));
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(policy_, settings.policy) != settings.policy) {
      router_.set_policy(core::make_policy(policy_, std::random_device()()));
    }
    hashed_head_bytes_ = policy_.kind == PolicyKind::prefix_hash ? policy_.prefix_length : 0;
    asks_for_usage_ = settings.ask_for_usage;
  }
  enlist(std::move(wanted), /*discovered=*/false);
}

void Pool::set_found(const config::Pool& settings, const std::vector<FoundBackend>& found) {
  std::vector<Wanted> wanted;
  for (const auto& each : found) want(settings, {.name = each.name, .url = each.url}, &each, wanted);
  enlist(std::move(wanted), /*discovered=*/true);
}

// This may read certificates, so it runs without the lock.
void Pool::want(const config::Pool& settings, const config::Backend& engine, const FoundBackend* found,
                std::vector<Wanted>& wanted) {
  if (!tls_context_) tls_context_ = net::tls_context_for(engine.url, settings.tls);
  for (const auto& replica : config::replicas_of(settings, engine)) {
    Backend backend{.name = replica.name,
                    .url = engine.url,
                    .api_key = settings.api_key,
                    .tls = engine.url.secure ? tls_context_ : nullptr,
                    .rank = replica.rank,
                    .kv_events = replica.kv_events,
                    .kv_events_replay = replica.kv_events_replay,
                    .speculative = engine.speculative,
                    .discovered = found != nullptr,
                    .pod_uid = found != nullptr ? found->pod_uid : ""};
    const Hash key = backend.key();
    wanted.push_back(
        {.backend = std::move(backend), .key = key, .withdrawn = found != nullptr && !found->takes_requests});
  }
}

std::vector<std::shared_ptr<const Backend>> Pool::backends() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const Member& member : members_) {
    if (!is_removed(member)) backends.push_back(member.backend);
  }
  return backends;
}

// `wanted` takes the place of the discovered replicas, or of the others. A replica is known by its identity.
void Pool::enlist(std::vector<Wanted> wanted, bool discovered) {
  std::vector<Wanted> newcomers;
  {
    const std::scoped_lock lock(mutex_);
    std::unordered_map<Hash, core::ReplicaId> known(members_.size());
    for (Member& member : members_) {
      if (is_removed(member)) continue;
      known.emplace(router_.fleet()[member.backend->id].key, member.backend->id);
      if (member.backend->discovered == discovered) member.leaving = true;
    }
    for (Wanted& each : wanted) {
      if (const auto same = known.find(each.key); same != known.end()) {
        seat(std::move(each), same->second);
      } else if (!each.withdrawn) {
        newcomers.push_back(std::move(each));
      }
    }
  }
  // Each one regroups the fleet, so requests get a turn between them.
  for (Wanted& each : newcomers) {
    const std::scoped_lock lock(mutex_);
    const core::ReplicaId id = router_.add_replica(each.backend.identity());
    members_.resize(router_.fleet().size());
    members_[id] = {};
    insight_.add_replica(id);
    seat(std::move(each), id);
  }
}

// Under another name or API key, a replica is a new Backend with all that the old one had.
void Pool::seat(Wanted wanted, core::ReplicaId id) {
  wanted.backend.id = id;
  router_.set_speculative(id, wanted.backend.speculative);
  Member& member = members_[id];
  member.leaving = false;
  const bool same = member.backend && *member.backend == wanted.backend;
  if (!same) member.backend = std::make_shared<const Backend>(std::move(wanted.backend));
  if (std::exchange(member.withdrawn, wanted.withdrawn) != wanted.withdrawn) renew_membership(member);
  if (same) return;
  member.watched = false;
  // Its new watch starts a new feed, if it still has events.
  router_.kv_feeds().stop(member.backend->id);
  member.unbound = {};
  std::erase_if(member.warnings, [](const auto& warning) { return warning.first.starts_with("kv_events_"); });
}

void Pool::renew_membership(const Member& member) {
  router_.set_membership(member.backend->id,
                         member.drained || member.withdrawn ? Membership::draining : Membership::active);
}

void Pool::let_go() {
  const std::scoped_lock lock(mutex_);
  for (Member& member : members_) {
    if (!member.leaving || is_removed(member)) continue;
    router_.set_membership(member.backend->id, Membership::removed);
    member.models.clear();
    member.warnings.clear();
    member.unbound = {};
  }
}

void Pool::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

bool Pool::set_draining(const Backend& backend, bool draining) {
  const std::scoped_lock lock(mutex_);
  if (!is_current(backend)) return false;
  members_[backend.id].drained = draining;
  renew_membership(members_[backend.id]);
  router_.admit_waiting(Clock::now());
  wake_waiters();
  return true;
}

std::vector<std::shared_ptr<const Backend>> Pool::take_unwatched() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Backend>> backends;
  for (Member& member : members_) {
    if (!std::exchange(member.watched, true)) backends.push_back(member.backend);
  }
  return backends;
}

bool Pool::is_leaving(const Backend& backend) const {
  const std::scoped_lock lock(mutex_);
  return !is_current(backend) || router_.fleet()[backend.id].membership != Membership::active;
}

bool Pool::has(const Backend& backend) const {
  const std::scoped_lock lock(mutex_);
  return is_current(backend);
}

bool Pool::has_replica(Hash key) const {
  const std::scoped_lock lock(mutex_);
  return !router_.fleet().serving(Fingerprint{.pinned_to = key}).empty();
}

std::vector<ReplicaListing> Pool::listing() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ReplicaListing> listing;
  for (const Member& member : members_) {
    if (!is_removed(member)) listing.push_back({router_.fleet()[member.backend->id].key, member.models, member.build});
  }
  return listing;
}

bool Pool::is_removed(const Member& member) const {
  return router_.fleet()[member.backend->id].membership == Membership::removed;
}

bool Pool::is_current(const Backend& backend) const {
  const Member& member = members_[backend.id];
  return !closed_ && member.backend.get() == &backend && !is_removed(member);
}

// One that has left is shown while it has requests, unless that would show its name twice.
bool Pool::is_shown(const Member& member) const {
  if (!member.leaving) return true;
  const auto is_busy = [this](const Member& each) { return router_.fleet()[each.backend->id].load.in_flight() > 0; };
  const auto has_better_claim = [&](const Member& other) {
    return other.backend->name == member.backend->name && (!other.leaving || (&other < &member && is_busy(other)));
  };
  return is_busy(member) && std::ranges::none_of(members_, has_better_claim);
}

}  // namespace warmroute::runtime
