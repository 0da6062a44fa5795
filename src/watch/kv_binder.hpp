#pragma once

#include <memory>

#include "net/task.hpp"
#include "runtime/pool.hpp"

namespace warmroute::watch {

// Asks a replica what tokens it makes of the requests that it was sent, and of its replies, one at a time. It ends once
// the pool no longer has the backend.
net::Task<> bind_prompts(std::shared_ptr<runtime::Pool> pool, std::shared_ptr<const runtime::Backend> backend);

}  // namespace warmroute::watch
