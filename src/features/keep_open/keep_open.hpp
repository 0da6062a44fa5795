#pragma once

#include "request/request.hpp"

namespace warmroute::features {

// Sends comments to a stream's client until the first token, so that proxies in between do not give up.
class KeepOpen {
 public:
  explicit KeepOpen(Request& request) : request_(request) {}

  // Whether the gateway may begin the reply before a replica has.
  [[nodiscard]] bool may_open_stream() const;
  // At each of the worker's looks.
  void look(Time now);

 private:
  [[nodiscard]] Duration interval() const;
  void open_stream();

  Request& request_;
  Time commented_at_;
  bool was_held_ = false;
};

}  // namespace warmroute::features
