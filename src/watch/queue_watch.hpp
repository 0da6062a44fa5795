#pragma once

#include "net/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// With tenants, a replica's prefill drains with time, and no event need say that it has room again.
net::Task<> watch_queues(const runtime::Runtime& runtime);

}  // namespace warmroute::watch
