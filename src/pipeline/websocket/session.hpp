#pragma once

#include "net/server_connection.hpp"
#include "request/request.hpp"

namespace warmroute::pipeline {

bool upgrades_known_path(const Request& request);
[[nodiscard]] inline bool asks_for_websocket(const Request& request) {
  return request.client.request().method == "GET" && upgrades_known_path(request);
}

// From the handshake to the close. The session holds a lease on its replica all the while.
Task<> relay_websocket(Request& request, net::ServerConnection& connection);

}  // namespace warmroute::pipeline
