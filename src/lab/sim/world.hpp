#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/policy_settings.hpp"
#include "core/router.hpp"
#include "lab/sim/engine_settings.hpp"
#include "lab/sim/gateways.hpp"
#include "lab/sim/peers.hpp"
#include "lab/sim/sickness.hpp"
#include "lab/sim/slo.hpp"
#include "lab/sim/traffic.hpp"

namespace warmroute::sim {

// Something that happens to the fleet during a run.
struct Change {
  enum class Kind : std::uint8_t {
    add,        // an empty replica with the settings of `replica` joins, under the next number
    set_speed,  // of `replica`
    restart,    // `replica` loses its jobs and its cache, and is back at once
    crash,      // the same, but it refuses connections until a restart
    hang,       // it passes its probes and answers nothing else until a restart
    sleep,      // the same, but its metrics say so
    sicken,     // it passes its probes and answers every request at once, as `sickness` says
    mend,       // the end of that, with its cache whole
  };

  Duration time{};
  Kind kind = Kind::add;
  std::uint32_t replica = 0;  // must exist by then
  double speed = 1;
  Sickness sickness{};
};

struct Scenario {
  std::vector<EngineSettings> replicas;
  std::uint32_t prefill_replicas = 0;  // the first so many, and the rest then decode
  GatewayShape gateways;               // each request goes to one of them at random
  PolicySettings policy;
  std::optional<Peer> peer;  // in place of `policy`
  core::RouterLimits limits;
  std::vector<Change> changes;
  bool engine_metrics = true;         // probes bring the router what vLLM's /metrics would
  bool reply_usage = true;            // replies bring it their token counts
  bool stream = true;                 // else the router sees no first token
  bool session_hints = false;         // requests name their session
  bool keep_warm = false;             // as `keep_warm: auto`; peers have no such thing
  double direct_share = 0;            // of sessions, those that bypass the router, each to one replica
  std::uint32_t direct_replicas = 0;  // they go to the first so many; 0 for all
  Duration silence_timeout = 5min;    // how long the gateway waits on a hung replica
  std::uint64_t seed = 1;
};

// Runs the gateway's own Router against modelled engines in virtual time, until every request has ended. The router
// learns only what a gateway would. Records are in the order of sending, and the same inputs give the same records.
std::vector<Record> simulate(const Workload& workload, const Scenario& scenario);

// The same for the requests that `traffic` measures, at this rate.
std::vector<Record> simulate(const Traffic& traffic, double requests_per_second, const Scenario& scenario);

// The share of the judged requests that meet the SLO. The run stops as soon as it cannot reach Slo::attainment_min.
double attainment(const Traffic& traffic, double requests_per_second, const Scenario& scenario, const Slo& slo);

}  // namespace warmroute::sim
