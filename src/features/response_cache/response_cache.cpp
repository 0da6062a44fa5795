#include "features/response_cache/response_cache.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

#include "apis/fields.hpp"
#include "apis/problems.hpp"
#include "features/access/access.hpp"
#include "features/response_cache/key.hpp"
#include "features/response_cache/shared_call.hpp"

namespace warmroute::features {
namespace {

constexpr std::string_view repeat_field = "x-warmroute-response-cache";

bool is_first_callers_own(std::string_view name) {
  constexpr auto names =
      std::to_array<std::string_view>({"age", "date", "set-cookie", "x-request-id", "x-warmroute-replica",
                                       "x-warmroute-reason", "x-warmroute-expected-cached-tokens"});
  return std::ranges::any_of(names, [name](auto each) { return net::equals_ignoring_case(name, each); });
}

// Relays a SharedAnswer to one client.
class Follower {
 public:
  Follower(Request& request, std::unique_ptr<pool::SharedAnswer::Reader> reader)
      : request_(request), reader_(std::move(reader)) {}

  Task<> follow();

 private:
  void begin_reply(const pool::SharedAnswer::Head& head);
  void end_reply(const pool::SharedAnswer::Piece& last);

  Request& request_;
  std::unique_ptr<pool::SharedAnswer::Reader> reader_;
};

}  // namespace

Task<bool> answer_from_cache(Request& request, pool::Pool& pool, ServeDerived serve) {
  const auto digest = [&request] {
    return repeat_key(request.client, request.call->route(), request.body.edited().text(), request.settings(),
                      request.caller.tenant);
  };
  const auto key = co_await request.body.read(digest);
  if (!key) co_return false;
  auto share = pool.response_cache.join(*key, wants_fresh_answer(request.client.request()), request.waits.turn.begin());
  request.report.record.pool = pool.name;
  request.report.record.response_cache = share.reader->kept_at() ? telemetry::Repeat::hit : telemetry::Repeat::shared;
  if (share.to_write) {
    request.report.record.response_cache = telemetry::Repeat::miss;
    request.report.logged_elsewhere = true;
    SharedCall::start(request, {.pool = &pool, .key = *key, .answer = std::move(share.to_write), .serve = serve});
  }
  request.body = {};
  request.prompt.blocks = std::vector<Block>();  // a recording is of what the engines get
  Follower follower(request, std::move(share.reader));
  co_await follower.follow();
  co_return true;
}

Task<> Follower::follow() {
  using State = pool::SharedAnswer::State;
  request_.report.record.phase = telemetry::Phase::relay;
  request_.watch_client();
  pool::SharedAnswer::Piece piece;
  while (piece.then == State::open && !request_.waits.client_left && !request_.waits.is_cut_off) {
    request_.waits.turn.event().reset();
    piece = reader_->next();
    const bool begins = piece.head && !request_.client.reply_began();
    if (begins) begin_reply(*piece.head);
    net::Status sent;
    if (piece.then == State::whole) {
      sent = co_await request_.client.write_last(piece.bytes);
    } else if (begins || !piece.bytes.empty()) {
      sent = co_await request_.client.write(piece.bytes);
    } else if (piece.then == State::open) {
      co_await request_.waits.turn.event().wait();  // the shared call has the deadlines
    }
    if (!sent) request_.note_client_left();
  }
  reader_->leave();
  end_reply(piece);
}

void Follower::begin_reply(const pool::SharedAnswer::Head& head) {
  const bool first = request_.report.record.response_cache == telemetry::Repeat::miss;
  std::string fields = apis::lines_without(head.fields, [&](std::string_view name) {
    if (net::equals_ignoring_case(name, repeat_field)) return true;
    return !first &&
           (is_first_callers_own(name) || net::equals_ignoring_case(name, request_.call->dialect().request_id_field));
  });
  if (!first) append_own_fields(request_, fields);
  if (request_.settings().reply_headers)
    net::append_field(fields, repeat_field, to_string(request_.report.record.response_cache));
  if (const auto kept_at = reader_->kept_at()) {
    const auto age = std::chrono::floor<std::chrono::seconds>(Clock::now() - *kept_at);
    net::append_field(fields, "age", std::to_string(age.count()));
  }
  request_.report.record.status = head.status;
  request_.client.begin_reply(head.status, head.reason, fields, head.length);
}

void Follower::end_reply(const pool::SharedAnswer::Piece& last) {
  using State = pool::SharedAnswer::State;
  if (last.then == State::whole || request_.waits.client_left) return;
  if (last.then == State::broken && last.head) {
    request_.report.record.end = telemetry::End::replica;  // its error event was among the bytes
    return;
  }
  request_.fail(request_.waits.is_cut_off ? apis::shutting_down() : apis::lost_shared_reply());
  if (last.head && last.head->length) request_.report.problem.reset();  // an event would pass for the body's next bytes
}

}  // namespace warmroute::features
