#pragma once

#include <string>

#include "net/tcp.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::admin {

// Serves the admin port on the current loop.
net::Task<> serve(runtime::Runtime& runtime, net::Listener listener);

bool is_ready(const runtime::Runtime& runtime);
std::string status_json(const runtime::Runtime& runtime);
std::string metrics_text(const runtime::Runtime& runtime);

}  // namespace warmroute::admin
