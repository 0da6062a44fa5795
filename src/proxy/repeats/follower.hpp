#pragma once

#include <memory>

#include "proxy/request.hpp"
#include "runtime/shared_answer.hpp"

namespace warmroute::proxy {

// Gives a request its answer from the response cache: whole, or as a SharedCall writes it.
class Follower {
 public:
  // Null if the request must go to a replica by itself. Starts the call if the answer has none yet.
  static std::unique_ptr<Follower> join(Request& request, runtime::Pool& pool);

  Follower(Request& request, std::unique_ptr<runtime::SharedAnswer::Reader> reader)
      : request_(request), reader_(std::move(reader)) {}

  net::Task<> follow();

 private:
  void begin_reply(const runtime::SharedAnswer::Head& head);
  void end_reply(const runtime::SharedAnswer::Piece& last);

  Request& request_;
  std::unique_ptr<runtime::SharedAnswer::Reader> reader_;
};

}  // namespace warmroute::proxy
