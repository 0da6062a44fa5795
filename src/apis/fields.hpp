#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "net/client_connection.hpp"
#include "pool/backend.hpp"

namespace warmroute::apis {

struct Forwarding {
  std::string_view target;
  std::size_t body_bytes = 0;
  bool uncompressed = false;  // asks for a reply that we can edit
  bool without_credentials = false;
  bool may_use_key = false;   // the pool's
  bool is_repeatable = true;  // false if we do not know what it changes on a replica
  std::string_view
      own_fields{};  // lines from append_field, in place of the client's of those names; an empty value only removes
  std::string_view request_id{};  // for a request that brings none
};

// The head to send to a replica: the client's end-to-end fields as they came, with our own framing and the pool's key.
void write_upstream_head(std::string& head, const net::Head& request, const Forwarding& forwarding,
                         const net::Origin& origin, const pool::Backend& backend);

// The client's name for its session, from `field` or, if that is empty, from the usual fields. Empty for none.
std::string_view session_of(const net::Head& request, std::string_view field);

// Appends a reply's end-to-end fields as they came, but for one that is named.
void append_reply_fields(std::string& lines, const net::Head& reply, std::string_view except = {});

// Copies lines from append_field, but for those that `drops` by name.
std::string lines_without(std::string_view lines, const std::function<bool(std::string_view)>& drops);

void append_routing_fields(std::string& lines, const pool::Backend& backend, const core::Grant& grant);

// Whether the body is server-sent events that can be read as they are, and so not compressed.
bool is_event_stream(const net::Head& reply);

}  // namespace warmroute::apis
