#pragma once

#include "net/server_connection.hpp"
#include "request/request.hpp"

namespace warmroute::pipeline {

// Where a request comes from, once its head has been read.
class Front {
 public:
  virtual ~Front() = default;

  // Whom the request counts against from now on. The tenant may be null.
  virtual Hash count_against(const config::Tenant* tenant) { return tenant == nullptr ? 0 : tenant->id(); }
  // Its memory counts against `holder`. It may note that the client has left.
  virtual Task<Result<net::Body, net::Fault>> read_body(Hash holder) = 0;
  // In its place, before a refusal.
  virtual void forgo_body() {}
  // For a request that is whole. False if its holder has as many as it may.
  virtual bool take_slot() { return true; }
  // Null unless the request has one to itself, which could be upgraded.
  virtual net::ServerConnection* connection() { return nullptr; }
};

// These are false if the request has failed.

// All that the head can settle, before a byte of the body is read or asked for.
bool screen_head(Request& request);
// Reads it whole, and confirms who sent it.
Task<bool> take_body(Request& request, Front& front);
bool refuse_unread(Request& request, net::Fault fault);

}  // namespace warmroute::pipeline
