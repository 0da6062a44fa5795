#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "core/events/kv_feed.hpp"
#include "core/units/model_units.hpp"
#include "insight/insight.hpp"
#include "runtime/backend.hpp"
#include "warming/warmer.hpp"

// Copies of a pool's state, for those who report it.
namespace warmroute::runtime {

// By route and outcome. Routes are literals of ours, so their number is bounded.
using Attempts = std::map<std::pair<std::string_view, core::Outcome>, std::uint64_t>;

struct ReplicaStatus {
  std::shared_ptr<const Backend> backend;
  bool usable = false;
  bool ejected = false;
  core::Replica::Membership membership = core::Replica::Membership::active;
  std::uint32_t in_flight = 0;
  std::uint32_t in_flight_elsewhere = 0;  // through other gateways
  std::vector<std::string> models;
  Attempts attempts;
  insight::Figures figures;
  double peak_kv_saved_tokens = 0;
  double capacity_tokens = 0;
  core::CapacitySource capacity_source = core::CapacitySource::assumed;
  std::optional<double> prefill_tokens_per_second;
  std::map<std::string, std::string> warnings;  // messages by code
  std::optional<core::FeedStatus> kv_events{};
  double decode_tokens_per_second = 0;  // of a request that has the replica to itself; 0 if not measured of late
  bool has_counters = false;            // of hits, which the engine exports
};

struct ResponseCacheStatus {
  std::uint64_t hits = 0;
  std::uint64_t shared = 0;
  std::uint64_t misses = 0;
  std::uint64_t answers = 0;
  std::uint64_t bytes = 0;
};

struct SharingStatus {
  bool connected = false;
  bool caught_up = false;
  bool warms = false;
  std::uint32_t gateways = 1;
  Duration lag{};  // of the last batch that was heard
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t lost_events = 0;
  std::uint64_t unreadable_batches = 0;
  std::map<std::string, std::string> warnings;
};

struct PoolStatus {
  std::string name;
  PolicyKind policy = PolicyKind::automatic;
  std::size_t index_bytes = 0;
  std::size_t queued = 0;
  Duration age{};
  config::Costs costs;
  insight::Figures figures;
  double peak_kv_saved_tokens = 0;  // the sum of the replicas' peaks
  std::vector<insight::PrefixFigures> top_prefixes;
  warming::Status warming;
  core::PoolUnits units{};
  std::vector<ReplicaStatus> replicas;
  std::map<std::string, std::string> warnings;
};

}  // namespace warmroute::runtime
