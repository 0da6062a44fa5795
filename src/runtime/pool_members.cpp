#include <algorithm>
#include <random>

#include "config/replicas.hpp"
#include "runtime/pool.hpp"

// The part of Pool that changes which replicas it has.
namespace warmroute::runtime {

using Membership = core::Replica::Membership;

void Pool::configure(const config::Pool& settings) {
  auto wanted = backends_for(settings);
  response_cache_.configure(settings);
  const bool finds_prefixes = settings.keep_warm == config::KeepWarm::automatic;
  set_warning("warm_prefix", warming_.configure(settings.warm, finds_prefixes, settings.keep_warm_bytes_max));
  const std::scoped_lock lock(mutex_);
  if (std::exchange(policy_, settings.policy) != settings.policy) {
    router_.set_policy(core::make_policy(policy_, std::random_device()()));
  }
  hashed_head_bytes_ = policy_.kind == PolicyKind::prefix_hash ? policy_.prefix_length : 0;
  asks_for_usage_ = settings.ask_for_usage;
  for (Member& member : members_) member.leaving = true;
  for (auto& backend : wanted) enlist(std::move(backend));
}

// This may read certificates, so it runs without the lock.
std::vector<Backend> Pool::backends_for(const config::Pool& settings) {
  const bool same_tls = std::exchange(tls_, settings.tls) == settings.tls;
  const auto known = backends();
  std::vector<Backend> wanted;
  wanted.reserve(settings.backends.size());
  for (const auto& backend : settings.backends) {
    const auto same = std::ranges::find_if(known, [&](const auto& each) { return each->url == backend.url; });
    const auto tls = same_tls && same != known.end() ? (*same)->tls : net::tls_context_for(backend.url, settings.tls);
    for (const auto& replica : config::replicas_of(settings, backend)) {
      wanted.push_back({.name = replica.name,
                        .url = backend.url,
                        .api_key = settings.api_key,
                        .tls = tls,
                        .rank = replica.rank,
                        .kv_events = replica.kv_events,
                        .kv_events_replay = replica.kv_events_replay,
                        .speculative = backend.speculative});
    }
  }
  return wanted;
}

std::vector<std::shared_ptr<const Backend>> Pool::backends() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const Member& member : members_) {
    if (!is_removed(member)) backends.push_back(member.backend);
  }
  return backends;
}

// A replica is known by its URL and rank. Under another name or key it is a new Backend with all that the old one had.
void Pool::enlist(Backend backend) {
  const auto known = std::ranges::find_if(members_, [&](const Member& member) {
    return member.backend->url == backend.url && member.backend->rank == backend.rank && !is_removed(member);
  });
  if (known == members_.end()) {
    backend.id = router_.add_replica(backend.identity());
    members_.resize(router_.fleet().size());
    members_[backend.id] = {};
    insight_.add_replica(backend.id);
  } else {
    backend.id = known->backend->id;
  }
  router_.set_speculative(backend.id, backend.speculative);
  Member& member = members_[backend.id];
  member.leaving = false;
  if (member.backend && *member.backend == backend) return;
  member.backend = std::make_shared<const Backend>(std::move(backend));
  member.watched = false;
  // Its new watch starts a new feed, if it still has events.
  router_.kv_feeds().stop(member.backend->id);
  member.unbound = {};
  std::erase_if(member.warnings, [](const auto& warning) { return warning.first.starts_with("kv_events_"); });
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
  router_.set_membership(backend.id, draining ? Membership::draining : Membership::active);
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

bool Pool::has(const Backend& backend) const {
  const std::scoped_lock lock(mutex_);
  return is_current(backend);
}

bool Pool::has_replica(Hash key) const {
  const std::scoped_lock lock(mutex_);
  return !router_.fleet().serving(Fingerprint{.pinned_to = key}).empty();
}

Pool::Listing Pool::listing() const {
  const std::scoped_lock lock(mutex_);
  Listing listing;
  for (const Member& member : members_) {
    if (is_removed(member)) continue;
    listing.complete = listing.complete && !member.models.empty();
    listing.models.insert(listing.models.end(), member.models.begin(), member.models.end());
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
