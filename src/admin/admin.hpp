#pragma once

#include <optional>
#include <string>

#include "net/tcp.hpp"
#include "runtime/roster.hpp"

namespace warmroute::runtime {
struct Kept;
}

namespace warmroute::admin {

// Serves the admin port on the current loop.
Task<> serve(runtime::Runtime& runtime, runtime::Roster& roster, runtime::Kept& kept, net::Listener listener);

bool is_ready(const runtime::Runtime& runtime);
std::string status_json(const runtime::Runtime& runtime);
std::string requests_json(const runtime::Runtime& runtime, std::string_view only_pool, bool only_failed);
// Nothing if the request is not among the recent ones.
std::optional<std::string> request_json(const runtime::Runtime& runtime, std::string_view id);
std::string metrics_text(const runtime::Runtime& runtime);

}  // namespace warmroute::admin
