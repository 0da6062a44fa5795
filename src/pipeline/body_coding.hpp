#pragma once

#include <array>
#include <string_view>

#include "request/request.hpp"

namespace warmroute::pipeline {

// The second is SGLang's.
inline constexpr auto coding_fields = std::to_array<std::string_view>({"content-encoding", "x-body-compressed"});

[[nodiscard]] inline bool has_coded_body(const Request& request) {
  const net::Fields& fields = request.client.request().fields;
  return (fields.find(coding_fields[0]) || fields.find(coding_fields[1])) && !request.body.bytes().empty();
}

// Puts the plain bytes in a compressed body's place, for the engine too, since vLLM reads no others. False if the
// request has failed. A signature is of the compressed bytes, so verify that first.
Task<bool> decode_body(Request& request);

}  // namespace warmroute::pipeline
