// What an Exchange does when its answer comes from the response cache: whole, or as a SharedCall writes it.

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

#include "proxy/exchange.hpp"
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

// False if the request must go to a replica by itself.
bool Exchange::join_repeats(runtime::Pool& pool) {
  const auto key = repeat_key(client_, call_->route(), body_.bytes.view(), *snapshot_->settings, tenant_);
  if (!key) return false;
  auto seat = pool.response_cache().join(*key, wants_fresh_answer(client_.request()), new_turn());
  repeat_ = std::move(seat.reader);
  record_.pool = pool.name();
  record_.response_cache = repeat_->kept_at() ? telemetry::Repeat::hit : telemetry::Repeat::shared;
  if (seat.to_write) {
    record_.response_cache = telemetry::Repeat::miss;
    logged_elsewhere_ = true;
    SharedCall::start(worker_, {.request = client_.request(),
                                .body = std::move(body_),
                                .snapshot = snapshot_,
                                .tenant = tenant_,
                                .pool = &pool,
                                .started_at = started_at_,
                                .key = *key,
                                .answer = std::move(seat.to_write)});
  }
  body_ = {};
  prompt_.blocks = std::vector<Block>();  // a recording is of what the engines get
  return true;
}

net::Task<> Exchange::follow() {
  using State = runtime::SharedAnswer::State;
  record_.phase = telemetry::Phase::relay;
  client_.on_hangup([this] { client_left(); });
  runtime::SharedAnswer::Piece piece;
  while (piece.then == State::open && !client_left_ && !cut_off_) {
    turn_->reset();
    piece = repeat_->next();
    const bool begins = piece.head && !client_.reply_began();
    if (begins) begin_repeat(*piece.head);
    net::Status sent;
    if (piece.then == State::whole) {
      sent = co_await client_.write_last(piece.bytes);
    } else if (begins || !piece.bytes.empty()) {
      sent = co_await client_.write(piece.bytes);
    } else if (piece.then == State::open) {
      co_await turn_->wait();  // the shared call has the deadlines
    }
    if (!sent) client_left();
  }
  repeat_->leave();
  end_repeat(piece);
}

void Exchange::begin_repeat(const runtime::SharedAnswer::Head& head) {
  const bool first = record_.response_cache == telemetry::Repeat::miss;
  std::string fields = lines_without(head.fields, [&](std::string_view name) {
    if (net::equals_ignoring_case(name, repeat_field)) return true;
    return !first && (is_first_callers_own(name) || net::equals_ignoring_case(name, call_->request_id_field()));
  });
  if (!first) append_own_fields(fields, nullptr);
  if (snapshot_->settings->reply_headers) net::append_field(fields, repeat_field, to_string(record_.response_cache));
  if (const auto kept_at = repeat_->kept_at()) {
    const auto age = std::chrono::floor<std::chrono::seconds>(Clock::now() - *kept_at);
    net::append_field(fields, "age", std::to_string(age.count()));
  }
  record_.status = head.status;
  client_.begin_reply(head.status, head.reason, fields, head.length);
}

void Exchange::end_repeat(const runtime::SharedAnswer::Piece& last) {
  using State = runtime::SharedAnswer::State;
  if (last.then == State::whole || client_left_) return;
  if (last.then == State::broken && last.head) {
    record_.end = telemetry::End::replica;  // its error event was among the bytes
    return;
  }
  fail(cut_off_ ? shutting_down() : lost_shared_reply(), telemetry::End::gateway);
  if (last.head && last.head->length) problem_.reset();  // an event would pass for the body's next bytes
}

}  // namespace warmroute::proxy
