#pragma once

#include <memory>

#include "base/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Dropped once a watch has had its first look.
using FirstLook = std::shared_ptr<void>;

// Probes a replica's health and lists its models, again and again, also while it is down. Both watches end
// once the pool no longer has the backend.
Task<> watch_health(runtime::Runtime& runtime, std::shared_ptr<pool::Pool> pool,
                    std::shared_ptr<const pool::Backend> backend, FirstLook first_look);

// Reads what the engine says of its cache and load. It runs apart, so that slow metrics never delay a probe.
Task<> watch_metrics(const runtime::Runtime& runtime, std::shared_ptr<pool::Pool> pool,
                     std::shared_ptr<const pool::Backend> backend, FirstLook first_look);

// Follows the engine's KV events, binds the prompts that it is sent to them, and warns when they are not trusted.
Task<> watch_kv_events(std::shared_ptr<pool::Pool> pool, std::shared_ptr<const pool::Backend> backend);

}  // namespace warmroute::watch
