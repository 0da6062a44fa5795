#pragma once

#include "base/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Fetches the model lists between probes when requests doubt them, and has engines find adapters on demand.
Task<> refresh_lists(runtime::Runtime& runtime);

}  // namespace warmroute::watch
