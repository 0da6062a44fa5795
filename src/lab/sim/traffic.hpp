#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lab/sim/engine_settings.hpp"
#include "lab/sim/record.hpp"
#include "lab/sim/workload.hpp"

namespace warmroute::sim {

// A workload that can be sent at any rate. Every rate has the same requests, and sessions start in the same order.
struct Traffic {
  Workload workload;                 // its sessions start as for one request a second
  std::size_t requests = 0;          // how many to measure; any more only keep the load up until those have ended
  std::size_t warm_up_requests = 0;  // the first of them, which are not judged
  bool stretch_turns = false;        // the rate also scales the delays within a session
};

// When a Traffic's requests are sent.
struct Pacing {
  double requests_per_second = 1;
  double ramp_requests = 0;  // the rate rises evenly from nothing while sessions with this many requests start
  bool stretch_turns = false;
  bool is_fixed = false;  // a crowd has no rate

  [[nodiscard]] Duration delay_of(const Session& session, std::size_t turn) const;
};

Pacing pacing_of(const Traffic& traffic, double requests_per_second);

// The same as a plain workload, with the delays for this rate.
Workload at_rate(const Traffic& traffic, double requests_per_second);

// Turns it into a crowd of this many sessions. They join over a mean session's thinking time, so their ages differ.
void make_crowd(Traffic& traffic, std::uint32_t sessions);

// Makes sessions start at random, for one request a second.
void scatter_starts(Workload& workload, std::uint64_t seed);

// Requests a second; none for a trace whose sessions all start at once.
std::optional<double> recorded_rate(const Workload& trace);

// At least `requests` of a trace, by whole sessions. Where it is too short it starts again, with text not seen before.
Traffic traffic_of_trace(Workload trace, std::size_t requests, std::uint64_t seed);

// Drops the sessions that start once `requests` have been provided for, and the turns beyond that number.
void keep_first(Workload& workload, std::size_t requests);

// A rough rate for this fleet: one that would keep it half busy if nothing were computed twice.
double estimate_rate(const Workload& workload, std::span<const EngineSettings> replicas);

// What one endless cache would have hit of the records after the warm-up.
double ceiling_hit_rate(const Workload& workload, std::span<const Record> records, std::size_t warm_up_requests);

// The same for one LRU of this size, which no running request takes room from.
double pooled_hit_rate(const Workload& workload, std::span<const Record> records, std::size_t warm_up_requests,
                       std::uint64_t cache_tokens);

// A coarse clock gives many sessions one start. Slowing the trace down would leave them a burst at any rate, so they
// are spread evenly up to the next start.
void spread_ties(Workload& trace);

}  // namespace warmroute::sim
