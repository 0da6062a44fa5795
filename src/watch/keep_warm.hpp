#pragma once

#include "base/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Sends the warming requests that the pools ask for, until the gateway begins to stop.
Task<> keep_warm(const runtime::Runtime& runtime);

}  // namespace warmroute::watch
