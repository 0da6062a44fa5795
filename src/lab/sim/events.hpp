#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "lab/sim/world.hpp"

namespace warmroute::sim {

// Reads events such as crash:TIME:REPLICA:SECONDS, for a fleet that starts with `replicas`.
Result<std::vector<Change>> parse_events(std::span<const std::string> events, std::span<const EngineSettings> replicas);

}  // namespace warmroute::sim
