#pragma once

#include "net/server_connection.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::admin {

// For every reply of the admin port: no cache keeps it, no other site's page embeds it, and it runs only our scripts.
inline constexpr std::string_view reply_fields =
    "cache-control: no-store\r\nx-content-type-options: nosniff\r\nx-frame-options: DENY\r\n"
    "cross-origin-resource-policy: same-origin\r\n"
    "content-security-policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'\r\n";

// Like net::serve, but `handler` sees only requests that are small and allowed, and it may speak TLS.
Task<> serve_guarded(runtime::Runtime& runtime, net::Listener listener, net::Handler handler);

}  // namespace warmroute::admin
