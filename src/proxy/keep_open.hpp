#pragma once

#include "proxy/relay.hpp"
#include "proxy/request.hpp"

namespace warmroute::proxy {

// Sends comments to a stream's client until the first token, so that proxies in between do not give up.
class KeepOpen {
 public:
  explicit KeepOpen(Request& request) : request_(request) {}

  // Whether the gateway may begin the reply before a replica has.
  [[nodiscard]] bool may_open_stream() const;
  // At each of the worker's looks. `relay` is null before a reply.
  void look(Time now, const Relay* relay);

 private:
  void open_stream();

  Request& request_;
  Time commented_at_;
};

}  // namespace warmroute::proxy
