#pragma once

#include <memory>

#include "base/task.hpp"
#include "pool/pool.hpp"

namespace warmroute::watch {

// Asks a replica what tokens it makes of the requests that it was sent, and of its replies, one at a time. It ends once
// the pool no longer has the backend.
Task<> bind_prompts(std::shared_ptr<pool::Pool> pool, std::shared_ptr<const pool::Backend> backend);

}  // namespace warmroute::watch
