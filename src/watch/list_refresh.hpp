#pragma once

#include "net/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Fetches the model lists between probes when requests doubt them, and has engines find adapters on demand.
net::Task<> refresh_lists(runtime::Runtime& runtime);

}  // namespace warmroute::watch
