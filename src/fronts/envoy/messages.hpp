#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fronts/envoy/envoy.pb.h"
#include "net/fault.hpp"
#include "net/head.hpp"

// Envoy's messages to and from the gateway's own types. What is written comes back serialised.
namespace warmroute::envoy {

enum class Side : std::uint8_t { request, reply };

// Envoy says which body modes it uses from version 1.34. One that does not say is trusted to use this one.
bool names_full_duplex(const pb::FromEnvoy& first);

// As HTTP/1.1 would have it, with `:authority` as Host.
Result<net::Head, net::Fault> head_of(const pb::Headers& headers, std::size_t bytes_max);

// The addresses that the request may go to. Nothing means any, and an empty list none.
std::optional<std::vector<std::string>> subset_hint_of(const pb::FromEnvoy& message);
// Where Envoy says that it sent the request, or empty.
std::string_view served_by(const pb::FromEnvoy& message);
// Envoy's `response.code_details`, or empty.
std::string_view reply_details_of(const pb::FromEnvoy& message);

// Sends the request to `destination`, with the head that `wanted` spells out in HTTP/1.1.
std::string route_request(const net::Head& given, std::string_view wanted, std::string_view destination);
// `wanted` and `fields` are lines from append_field.
std::string pass_reply_head(const net::Head& given, std::string_view wanted);
std::string pass_chunk(Side side, std::string_view data, bool last);
std::string pass_trailers(Side side);
std::string immediate_reply(unsigned status, std::string_view fields, std::string_view body);

}  // namespace warmroute::envoy
