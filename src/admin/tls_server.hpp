#pragma once

#include "net/server_connection.hpp"
#include "net/tls_context.hpp"

namespace warmroute::admin {

// Like net::serve, over TLS. `context` must outlive the loop.
Task<> serve_tls(net::Listener listener, const net::TlsContext& context, net::Handler handler, net::ServerLimits limits,
                 std::size_t callers_max);

}  // namespace warmroute::admin
