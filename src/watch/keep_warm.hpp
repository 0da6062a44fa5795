#pragma once

#include "net/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Sends the warming requests that the pools ask for, until the gateway begins to stop.
net::Task<> keep_warm(const runtime::Runtime& runtime);

}  // namespace warmroute::watch
