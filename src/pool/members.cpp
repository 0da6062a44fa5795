#include "pool/members.hpp"

#include <unordered_map>
#include <unordered_set>

#include "config/replicas.hpp"

namespace warmroute::pool {

using Membership = core::Replica::Membership;

void Members::configure(const config::Pool& settings) {
  if (std::exchange(tls_, settings.tls) != settings.tls) tls_context_.reset();
  std::vector<Wanted> wanted;
  for (const auto& backend : settings.backends) want(settings, backend, nullptr, wanted);
  replace(std::move(wanted), /*discovered=*/false);
}

void Members::set_found(const config::Pool& settings, const std::vector<FoundBackend>& found) {
  std::vector<Wanted> wanted;
  for (const auto& each : found) want(settings, {.name = each.name, .url = each.url, .role = each.role}, &each, wanted);
  replace(std::move(wanted), /*discovered=*/true);
}

// This may read certificates, so it runs without the lock.
void Members::want(const config::Pool& settings, const config::Backend& engine, const FoundBackend* found,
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
                    .role = engine.role,
                    .bootstrap_port = static_cast<std::uint16_t>(engine.bootstrap_port),
                    .discovered = found != nullptr,
                    .pod_uid = found != nullptr ? found->pod_uid : ""};
    wanted.push_back({.backend = std::move(backend), .withdrawn = found != nullptr && !found->takes_requests});
  }
}

// `wanted` takes the place of the discovered replicas, or of the others. A replica is known by its identity.
void Members::replace(std::vector<Wanted> wanted, bool discovered) {
  const std::scoped_lock lock(mutex_);
  std::unordered_map<Hash, core::ReplicaId> known(members_.size());
  for (Member& member : members_) {
    if (member.is_removed) continue;
    known.emplace(member.key, member.backend->id);
    if (member.backend->discovered == discovered) member.is_leaving = true;
  }
  for (Wanted& each : wanted) {
    const std::string identity = each.backend.identity();
    const auto same = known.find(hash_bytes(identity));
    if (same == known.end() && each.withdrawn) continue;
    std::shared_ptr<const Backend> before;
    core::ReplicaId id = 0;
    scheduler_.change([&](Routing& routing, Time) {
      id = same != known.end() ? same->second : add(identity, routing);
      before = members_[id].backend;
      install(std::move(each), id, routing);
    });
    if (members_[id].backend != before) warnings_.follow(*members_[id].backend, before.get());
  }
}

core::ReplicaId Members::add(const std::string& identity, Routing& routing) {
  const core::ReplicaId id = routing.router.add_replica(identity);
  routing.events.joined(id);
  routing.backends.resize(routing.router.fleet().size());
  routing.listings.resize(routing.backends.size());
  routing.listings[id] = {.key = hash_bytes(identity)};
  members_.resize(routing.backends.size());
  members_[id] = {.key = hash_bytes(identity)};
  return id;
}

// Under another name or API key, a replica is a new Backend with all that the old one had.
void Members::install(Wanted wanted, core::ReplicaId id, Routing& routing) {
  wanted.backend.id = id;
  routing.router.set_speculative(id, wanted.backend.speculative);
  Member& member = members_[id];
  member.is_leaving = false;
  if (!member.backend || *member.backend != wanted.backend) {
    routing.backends[id] = member.backend = std::make_shared<const Backend>(std::move(wanted.backend));
    member.watched = false;
    member.backend->is_leaving.set(member.drained || member.withdrawn);
    // Until its engine has been asked, it is known neither to take a handover nor to need one.
    routing.router.set_role(id, member.backend->role, Handover::impossible);
    routing.router.kv_feeds().stop(id);
  }
  if (std::exchange(member.withdrawn, wanted.withdrawn) != wanted.withdrawn) renew_membership(member, routing);
}

void Members::renew_membership(const Member& member, Routing& routing) {
  member.backend->is_leaving.set(member.drained || member.withdrawn);
  routing.router.set_membership(member.backend->id,
                                member.drained || member.withdrawn ? Membership::draining : Membership::active);
}

void Members::remove_dropped() {
  const std::scoped_lock lock(mutex_);
  for (Member& member : members_) {
    if (!member.is_leaving || std::exchange(member.is_removed, true)) continue;
    scheduler_.change([&](Routing& routing, Time) {
      routing.router.set_membership(member.backend->id, Membership::removed);
      routing.listings[member.backend->id].key = 0;
    });
    member.backend->is_leaving.set(true);
    warnings_.drop(*member.backend);
  }
}

void Members::close() {
  scheduler_.change([](Routing& routing, Time now) {
    routing.closed = true;
    routing.router.open_gate(now);
  });
  for (const auto& backend : backends()) warnings_.drop(*backend);
}

bool Members::set_draining(const Backend& backend, bool draining) {
  const std::scoped_lock lock(mutex_);
  return scheduler_.change([&](Routing& routing, Time now) {
    if (!routing.has(backend)) return false;
    members_[backend.id].drained = draining;
    renew_membership(members_[backend.id], routing);
    routing.router.admit_waiting(now);
    return true;
  });
}

std::vector<std::shared_ptr<const Backend>> Members::take_unwatched() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Backend>> backends;
  for (Member& member : members_) {
    if (!std::exchange(member.watched, true)) backends.push_back(member.backend);
  }
  return backends;
}

std::vector<std::shared_ptr<const Backend>> Members::backends() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const Member& member : members_) {
    if (!member.is_removed) backends.push_back(member.backend);
  }
  return backends;
}

std::vector<std::shared_ptr<const Backend>> Members::shown() const {
  const std::scoped_lock lock(mutex_);
  std::unordered_set<std::string_view> names;
  for (const Member& member : members_) {
    if (!member.is_leaving) names.insert(member.backend->name);
  }
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const Member& member : members_) {
    const auto is_busy = [&](const Routing& routing, Time) {
      return routing.router.fleet()[member.backend->id].load.in_flight() > 0;
    };
    if (!member.is_leaving || (scheduler_.read(is_busy) && names.insert(member.backend->name).second)) {
      backends.push_back(member.backend);
    }
  }
  return backends;
}

bool Members::has(const Backend& backend) const {
  return scheduler_.read([&](const Routing& routing, Time) { return routing.has(backend); });
}

bool Members::is_leaving(const Backend& backend) const {
  return scheduler_.read([&](const Routing& routing, Time) {
    return !routing.has(backend) || routing.router.fleet()[backend.id].membership != Membership::active;
  });
}

std::optional<Members::Standing> Members::standing_of(Hash key) const {
  const std::scoped_lock lock(mutex_);
  std::optional<Standing> standing;
  for (const Member& member : members_) {
    if (member.key != key || (standing && !standing->removed)) continue;
    const std::uint32_t in_flight = scheduler_.read(
        [&](const Routing& routing, Time) { return routing.router.fleet()[member.backend->id].load.own_in_flight(); });
    standing = {
        .backend = member.backend, .drained = member.drained, .removed = member.is_removed, .in_flight = in_flight};
  }
  return standing;
}

bool Members::has_key(Hash key) const {
  return scheduler_.read([key](const Routing& routing, Time) { return routing.router.fleet().find(key).has_value(); });
}

}  // namespace warmroute::pool
