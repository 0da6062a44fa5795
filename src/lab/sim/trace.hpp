#pragma once

#include <string>

#include "base/result.hpp"
#include "lab/sim/trace_reading.hpp"
#include "lab/sim/workload.hpp"

namespace warmroute::sim {

// Reads a trace of Mooncake's, Bailian's or Azure's format, a recording of `serve --record` or a log of request bodies,
// and tells them apart by the first line. An error names the file, the line and the cause.
// See docs/reference/traces.md.
Result<Workload> read_trace(const std::string& path, TraceReading reading = {});

}  // namespace warmroute::sim
