#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "sim/world.hpp"

namespace warmroute::sim {

// Reads events for a fleet that starts with `replicas`. Times are in seconds, and replicas count from 0:
//   add:TIME:COUNT  slow:TIME:REPLICA:FACTOR  restart:TIME:REPLICA  crash:TIME:REPLICA:SECONDS
//   hang:TIME:REPLICA:SECONDS
Result<std::vector<Change>> parse_events(std::span<const std::string> events, std::span<const EngineSettings> replicas);

}  // namespace warmroute::sim
