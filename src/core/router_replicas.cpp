// What the Router is told of its replicas, apart from their replies.

#include "core/router.hpp"

namespace warmroute::core {

ReplicaId Router::add_replica(std::string_view identity) {
  const ReplicaId id = fleet_.add(identity);
  index_.reserve_replicas(fleet_.size());
  units_.add_replica(id);
  slo_.add_replica(id);
  fleet_[id].learner.start(index_.cache(id));
  index_.cache(id).reset_peak();
  return id;
}

void Router::set_membership(ReplicaId replica, Replica::Membership membership) {
  fleet_.set_membership(replica, membership);
  if (membership != Replica::Membership::removed) return;
  fleet_[replica].learner.forget(index_.cache(replica));
  kv_feeds_.stop(replica);
}

void Router::observe(ReplicaId replica, Probe probe, Time now) {
  fleet_[replica].health.probed(probe, now);
  if (probe == Probe::unreachable) fleet_[replica].learner.forget(index_.cache(replica));
  admit_waiting(now);
}

void Router::observe(ReplicaId replica, const EngineReport& report, Time now) {
  Load& load = fleet_[replica].load;
  load.read_report(report, fleet_[replica].learner.bytes_per_token(), now);
  fleet_[replica].adapters.read_report(report);
  fleet_[replica].learner.read_report(report, load.shared_with_others(now), index_.cache(replica), now);
  units_.observe(fleet_[replica], report, now);
  if (KvFeed* feed = kv_feeds_.find(replica); feed != nullptr && report.page_tokens) {
    feed->set_reported_block(*report.page_tokens);
  }
}

void Router::observe_sleep(ReplicaId replica, bool asleep, Time now) {
  fleet_[replica].health.set_asleep(asleep);
  if (asleep) fleet_[replica].learner.mark_stale(index_.cache(replica));  // sleep empties the cache, and a pause may
  admit_waiting(now);
}

void Router::observe_models(ReplicaId replica, std::vector<std::string> models, std::vector<std::string> aliases) {
  fleet_.set_models(replica, std::move(models), std::move(aliases));
}

void Router::heed_kv_feed(ReplicaId replica) {
  const auto upset = kv_feeds_.find(replica)->take_upset();
  if (upset == KvFeed::Upset::stale) fleet_[replica].learner.mark_stale(index_.cache(replica));
  if (upset == KvFeed::Upset::forget) fleet_[replica].learner.forget(index_.cache(replica));
}

void Router::hear(const PeerUpdate& update, Time now) {
  sharing_.hear(update, observer_, now);
  admit_waiting(now);
}

}  // namespace warmroute::core
