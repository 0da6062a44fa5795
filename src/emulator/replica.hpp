#pragma once

#include <memory>

#include "emulator/publisher.hpp"
#include "emulator/settings.hpp"
#include "net/task.hpp"
#include "net/tcp.hpp"

namespace warmroute::emulator {

// Serves one emulated replica's HTTP API until the loop ends. `publisher` may be null.
net::Task<> serve_replica(net::Listener listener, Settings settings, std::shared_ptr<Publisher> publisher);

}  // namespace warmroute::emulator
