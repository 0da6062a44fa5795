#pragma once

#include <memory>

#include "base/task.hpp"
#include "lab/emulator/publisher.hpp"
#include "lab/emulator/settings.hpp"
#include "net/tcp.hpp"

namespace warmroute::emulator {

// Serves one emulated replica's HTTP API until the loop ends. `publisher` may be null.
Task<> serve_replica(net::Listener listener, Settings settings, std::shared_ptr<Publisher> publisher);

}  // namespace warmroute::emulator
