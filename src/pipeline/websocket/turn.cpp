#include "pipeline/websocket/turn.hpp"

#include "apis/apis.hpp"
#include "apis/problems.hpp"
#include "wire/json_view.hpp"
#include "wire/sse.hpp"

namespace warmroute::pipeline {

net::Head as_post(net::Head head) {
  head.method = "POST";
  return head;
}

bool is_error_event(std::string_view event) {
  return wire::contains(event, R"("error")") && wire::JsonObject(event)["type"].text() == "error";
}

SocketTurn::SocketTurn(Request& session, Body message)
    : session_(session),
      client_(as_post(session.client.request())),
      request_(session, client_, std::move(message)),
      seen_(*apis::responses_route.stream_end) {
  request_.started_at = Clock::now();
  request_.identity = 0;
}

Task<Result<std::string, wire::Problem>> SocketTurn::admit() {
  const bool is_placed = co_await place();
  if (!is_placed) co_return *request_.report.problem;
  mask_ = co_await features::salt_mask_for(request_);
  const net::Head reply{.status = 200};
  editor_ = request_.call->edit_reply(reply, &session_.lease());
  const auto edit = [this] {
    return std::string(prompt::EditedBody(request_.body.bytes(), request_.attempt.edits).text());
  };
  std::string text = co_await request_.body.read(edit);
  request_.body = {};
  // The session has the replica's place already, so its own turn must not queue behind it.
  if (request_.lease().waiting()) request_.attempt.lease.reset();
  co_return text;
}

Task<bool> SocketTurn::place() {
  const bool is_screened = co_await features::screen_for_tenant(request_);
  if (!is_screened) co_return false;
  co_await placement_.read_prompt();
  request_.prompt.stream = true;
  request_.caller.has_model_by_alias =
      session_.caller.has_model_by_alias && request_.prompt.model == session_.prompt.model;
  if (!features::within_cap(request_) || placement_.choose_pool() == nullptr) co_return false;

  pool::Pool& pool = session_.lease().pool();
  const Hash replica = session_.lease().backend()->key();
  const runtime::Directory& directory = request_.snapshot->directory;
  const std::string& model = request_.prompt.model;
  const bool has_model =
      !directory.lists_any(pool) || directory.lists(pool, model) || directory.can_only_mean(pool, model);
  if (!has_model || (request_.prompt.pinned_to != 0 && request_.prompt.pinned_to != replica)) {
    co_return request_.fail({400, "other_replica",
                             "This WebSocket's replica does not have that model or response. Open another with "
                             "?model=, and send the whole conversation as input."});
  }
  request_.prompt.pinned_to = replica;
  const auto refusal = co_await placement_.try_pool(pool);
  co_return !refusal || request_.fail(apis::refused(*refusal, pool.name));
}

std::string_view SocketTurn::pass(std::string_view event) {
  std::string line(event);
  std::ranges::replace(line, '\n', ' ');
  seen_.read_events("data: " + line + "\n\n");
  if (editor_) editor_->pass({}, seen_);
  const bool is_error = is_error_event(event);
  has_failed_ = is_error && !has_begun();
  const core::Outcome outcome = has_failed_ ? core::Outcome::cancelled : core::Outcome::served;
  if (request_.attempt.lease) {
    if (seen_.saw_content() && !std::exchange(has_token_, true)) request_.lease().first_token();
    if (has_ended()) request_.lease().finish(outcome, seen_.usage());
  }
  if (has_ended()) span_.end_attempt("response", outcome, 0, seen_.usage());
  return is_error && mask_ ? mask_->pass(event) : event;
}

}  // namespace warmroute::pipeline
