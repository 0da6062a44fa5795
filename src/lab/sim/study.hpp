#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "lab/sim/report.hpp"
#include "lab/sim/world.hpp"

namespace warmroute::sim {

// Equal replicas, some of which run at half speed.
struct FleetShape {
  EngineSettings engine;
  std::uint32_t replicas = 8;
  std::uint32_t slow_replicas = 0;
  std::uint32_t prefill_replicas = 0;  // under the split policies

  // A fleet of any size, with the same share of slow replicas. They come last.
  [[nodiscard]] std::vector<EngineSettings> with(std::uint32_t count) const;
};

// Several policies on the same traffic.
struct Study {
  FleetShape fleet;
  Scenario scenario;                          // but for its replicas and its kind of policy
  std::vector<std::string> policies;          // from simulated_policies()
  std::optional<double> requests_per_second;  // without it, 80% of the highest goodput, or else a rough estimate
  Slo slo;
  bool goodput = true;
  bool sizing = true;
  std::uint32_t threads = 1;  // does not change the results
};

// The gateway's policies, then the peers'.
std::vector<std::string> simulated_policies();
// Those for a fleet with prefill replicas: auto, under each rule for splitting.
std::vector<std::string> split_policies();

// Called after each run, by one thread at a time. A task is one search, or one run for the table.
using Progress = std::function<void(std::size_t tasks_done, std::size_t tasks)>;

// Leaves the workload's name to the caller. The scenario's changes apply to the table's run, and not to the searches.
Report run_study(const Traffic& traffic, const Study& study, const Progress& progress);

}  // namespace warmroute::sim
