#include "proxy/repeats/follower.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

#include "proxy/problems.hpp"
#include "proxy/repeats/key.hpp"
#include "proxy/repeats/shared_call.hpp"

namespace warmroute::proxy {
namespace {

constexpr std::string_view repeat_field = "x-warmroute-response-cache";

// Copies lines from append_field, but for those that `drops` by name.
std::string lines_without(std::string_view lines, const auto& drops) {
  std::string rest;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find(net::line_end) + net::line_end.size());
    if (!drops(line.substr(0, line.find(':')))) rest += line;
    lines.remove_prefix(line.size());
  }
  return rest;
}

bool is_first_callers_own(std::string_view name) {
  constexpr auto names =
      std::to_array<std::string_view>({"age", "date", "set-cookie", "x-request-id", "x-warmroute-replica",
                                       "x-warmroute-reason", "x-warmroute-expected-cached-tokens"});
  return std::ranges::any_of(names, [name](auto each) { return net::equals_ignoring_case(name, each); });
}

}  // namespace

std::unique_ptr<Follower> Follower::join(Request& request, runtime::Pool& pool) {
  if (!pool.response_cache().enabled()) return nullptr;
  const auto key =
      repeat_key(request.client, request.call->route(), request.bytes(), request.settings(), request.tenant);
  if (!key) return nullptr;
  auto seat = pool.response_cache().join(*key, wants_fresh_answer(request.client.request()), request.turn.begin());
  request.record.pool = pool.name();
  request.record.response_cache = seat.reader->kept_at() ? telemetry::Repeat::hit : telemetry::Repeat::shared;
  if (seat.to_write) {
    request.record.response_cache = telemetry::Repeat::miss;
    request.logged_elsewhere = true;
    SharedCall::start(request, {.pool = &pool, .key = *key, .answer = std::move(seat.to_write)});
  }
  request.body = {};
  request.drop_blocks();  // a recording is of what the engines get
  return std::make_unique<Follower>(request, std::move(seat.reader));
}

net::Task<> Follower::follow() {
  using State = runtime::SharedAnswer::State;
  request_.record.phase = telemetry::Phase::relay;
  request_.watch_client();
  runtime::SharedAnswer::Piece piece;
  while (piece.then == State::open && !request_.client_left && !request_.is_cut_off) {
    request_.turn.event().reset();
    piece = reader_->next();
    const bool begins = piece.head && !request_.client.reply_began();
    if (begins) begin_reply(*piece.head);
    net::Status sent;
    if (piece.then == State::whole) {
      sent = co_await request_.client.write_last(piece.bytes);
    } else if (begins || !piece.bytes.empty()) {
      sent = co_await request_.client.write(piece.bytes);
    } else if (piece.then == State::open) {
      co_await request_.turn.event().wait();  // the shared call has the deadlines
    }
    if (!sent) request_.note_client_left();
  }
  reader_->leave();
  end_reply(piece);
}

void Follower::begin_reply(const runtime::SharedAnswer::Head& head) {
  const bool first = request_.record.response_cache == telemetry::Repeat::miss;
  std::string fields = lines_without(head.fields, [&](std::string_view name) {
    if (net::equals_ignoring_case(name, repeat_field)) return true;
    return !first && (is_first_callers_own(name) || net::equals_ignoring_case(name, request_.call->request_id_field()));
  });
  if (!first) request_.append_own_fields(fields);
  if (request_.settings().reply_headers)
    net::append_field(fields, repeat_field, to_string(request_.record.response_cache));
  if (const auto kept_at = reader_->kept_at()) {
    const auto age = std::chrono::floor<std::chrono::seconds>(Clock::now() - *kept_at);
    net::append_field(fields, "age", std::to_string(age.count()));
  }
  request_.record.status = head.status;
  request_.client.begin_reply(head.status, head.reason, fields, head.length);
}

void Follower::end_reply(const runtime::SharedAnswer::Piece& last) {
  using State = runtime::SharedAnswer::State;
  if (last.then == State::whole || request_.client_left) return;
  if (last.then == State::broken && last.head) {
    request_.record.end = telemetry::End::replica;  // its error event was among the bytes
    return;
  }
  request_.fail(request_.is_cut_off ? shutting_down() : lost_shared_reply());
  if (last.head && last.head->length) request_.problem.reset();  // an event would pass for the body's next bytes
}

}  // namespace warmroute::proxy
