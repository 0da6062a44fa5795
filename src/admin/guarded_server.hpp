#pragma once

#include "net/server_connection.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::admin {

// For every reply of the admin port: no cache keeps it, and no other site's page embeds it.
inline constexpr std::string_view reply_fields =
    "cache-control: no-store\r\nx-content-type-options: nosniff\r\nx-frame-options: DENY\r\n"
    "cross-origin-resource-policy: same-origin\r\n";

// Like net::serve, but `handler` sees only requests that are small and allowed.
net::Task<> serve_guarded(const runtime::Runtime& runtime, net::Listener listener, net::Handler handler);

}  // namespace warmroute::admin
