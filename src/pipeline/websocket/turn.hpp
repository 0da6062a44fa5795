#pragma once

#include "features/tenants/tenants.hpp"
#include "features/tracing/tracing.hpp"
#include "pipeline/http_upstream.hpp"
#include "pipeline/no_client.hpp"
#include "pipeline/placement.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::pipeline {

// A response that is asked for over a WebSocket. It is screened, salted, counted and charged as a POST would be.
class SocketTurn {
 public:
  SocketTurn(Request& session, Body message);

  // What to send to the session's replica, or why not.
  Task<Result<std::string, wire::Problem>> admit();
  // The engine's event as the client gets it. Valid until the next call, and as long as `event`.
  std::string_view pass(std::string_view event);
  [[nodiscard]] bool has_begun() const { return seen_.id() != 0; }
  [[nodiscard]] bool has_ended() const { return seen_.saw_end() || has_failed_; }

 private:
  Task<bool> place();

  Request& session_;
  NoClient client_;
  Request request_;
  HttpUpstream upstream_{request_};
  Placement placement_{request_, upstream_};
  features::Step span_{request_};
  wire::ReplyReader seen_;
  std::unique_ptr<apis::ReplyEditor> editor_;
  std::unique_ptr<features::SaltMask> mask_;
  bool has_token_ = false;
  bool has_failed_ = false;
};

net::Head as_post(net::Head head);
bool is_error_event(std::string_view event);

}  // namespace warmroute::pipeline
