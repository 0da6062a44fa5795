#pragma once

#include "proxy/request.hpp"

namespace warmroute::proxy {

[[nodiscard]] inline bool has_coded_body(const Request& request) {
  return request.client.request().fields.find("content-encoding") && !request.body.bytes.empty();
}

// Puts the plain bytes in a compressed body's place, for the engine too, since vLLM reads no others. False if the
// request has failed. A signature is of the compressed bytes, so verify that first.
net::Task<bool> decode_body(Request& request);

}  // namespace warmroute::proxy
