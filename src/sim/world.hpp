#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/policy_settings.hpp"
#include "core/router.hpp"
#include "sim/engine_settings.hpp"
#include "sim/record.hpp"
#include "sim/workload.hpp"

namespace warmroute::sim {

// Something that happens to the fleet during a run.
struct Change {
  enum class Kind : std::uint8_t {
    add,        // an empty replica with the settings of `replica` joins, under the next number
    set_speed,  // of `replica`
    restart,    // `replica` loses its jobs and its cache, and is back at once
  };

  Duration time{};
  Kind kind = Kind::add;
  std::uint32_t replica = 0;  // must exist by then
  double speed = 1;
};

struct Scenario {
  std::vector<EngineSettings> replicas;
  PolicySettings policy;
  core::RouterLimits limits;
  std::vector<Change> changes;
  bool engine_metrics = true;  // probes bring the router what vLLM's /metrics would
  bool reply_usage = true;     // replies bring it their token counts
  std::uint64_t seed = 1;
};

// Runs the gateway's own Router against modelled engines in virtual time, until every request has ended. The router
// learns only what a gateway would. Records are in the order of sending, and the same inputs give the same records.
std::vector<Record> simulate(const Workload& workload, const Scenario& scenario);

// The same under a policy that `PolicySettings` cannot name.
std::vector<Record> simulate(const Workload& workload, const Scenario& scenario, std::unique_ptr<core::Policy> policy);

}  // namespace warmroute::sim
