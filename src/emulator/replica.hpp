#pragma once

#include "emulator/settings.hpp"
#include "net/task.hpp"
#include "net/tcp.hpp"

namespace warmroute::emulator {

// Serves one emulated replica's HTTP API until the loop ends.
net::Task<> serve_replica(net::Listener listener, Settings settings);

}  // namespace warmroute::emulator
