#pragma once

#include "base/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// What only the passing of time brings about: crash suspects expire, and with tenants a replica's prefill drains, so
// that it has room again.
Task<> keep_up(runtime::Runtime& runtime);

}  // namespace warmroute::watch
