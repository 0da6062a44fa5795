#pragma once

#include <string>
#include <string_view>

#include "lab/emulator/counters.hpp"
#include "lab/sim/engine.hpp"

namespace warmroute::emulator {

// The engine's state in Prometheus's text format, under vLLM's names.
std::string vllm_metrics(const sim::Engine& engine, const Counters& counters, std::string_view model,
                         double started_unix_seconds);

}  // namespace warmroute::emulator
