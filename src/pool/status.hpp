#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "core/events/kv_feed.hpp"
#include "core/overload.hpp"
#include "core/split/splitter.hpp"
#include "core/units/model_units.hpp"
#include "observe/insight.hpp"
#include "pool/backend.hpp"
#include "pool/listing.hpp"
#include "warming/warmer.hpp"

// Copies of a pool's state, for those who report it.
namespace warmroute::pool {

struct Pool;

struct ReplicaStatus {
  std::shared_ptr<const Backend> backend;
  bool usable = false;
  bool ejected = false;
  std::optional<core::Health::Ejection> last_ejection{};
  core::Replica::Membership membership = core::Replica::Membership::active;
  std::uint32_t in_flight = 0;
  std::uint32_t in_flight_elsewhere = 0;  // through other gateways
  std::shared_ptr<const ModelList> models;
  observe::Attempts attempts;
  observe::Figures figures;
  double peak_kv_saved_tokens = 0;
  double capacity_tokens = 0;
  core::CapacitySource capacity_source = core::CapacitySource::assumed;
  std::optional<double> prefill_tokens_per_second;
  std::map<std::string, std::string> warnings;  // messages by code
  std::optional<core::FeedStatus> kv_events{};
  double decode_tokens_per_second = 0;  // of a request that has the replica to itself; 0 if not measured of late
  std::optional<core::TokenTimes::Measured> quietest_decode{};
  Role role = Role::both;
  double queued_prefill_seconds = 0;
  double running_share = 0;   // of its cache, what requests in flight hold
  bool has_counters = false;  // of hits, which the engine exports
};

struct ResponseCacheStatus {
  std::uint64_t hits = 0;
  std::uint64_t shared = 0;
  std::uint64_t misses = 0;
  std::uint64_t answers = 0;
  std::uint64_t bytes = 0;
};

struct PoolStatus {
  std::string name;
  PolicyKind policy = PolicyKind::automatic;
  std::size_t index_bytes = 0;
  std::size_t queued = 0;
  Duration age{};
  config::Costs costs;
  observe::Attempts attempts;
  observe::Figures figures;
  double peak_kv_saved_tokens = 0;  // the sum of the replicas' peaks
  std::vector<observe::PrefixFigures> top_prefixes;
  warming::Status warming;
  core::PoolUnits units{};
  core::Overload overload{};
  core::SplitStatus split{};
  std::vector<ReplicaStatus> replicas;
  std::map<std::string, std::string> warnings;
};

// It takes the routing lock for a few replicas at a time.
PoolStatus status_of(Pool& pool);

}  // namespace warmroute::pool
