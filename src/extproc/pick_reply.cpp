// What a Pick learns from the reply, and passes back to Envoy.

#include "extproc/pick.hpp"
#include "proxy/problems.hpp"
#include "wire/sse.hpp"

namespace warmroute::extproc {
namespace {

using core::Outcome;
using telemetry::End;

constexpr std::size_t reply_head_bytes_max = std::size_t{1} << 20U;
constexpr std::size_t wrapped_error_bytes_max = std::size_t{16} << 10U;
constexpr Duration wrapped_error_patience = 1s;

}  // namespace

std::string_view Pick::replica_name() const {
  return lease_ && !lease_->waiting() ? std::string_view(lease_->backend()->name) : "of Envoy's choice";
}

Time Pick::stream_deadline() const {
  const bool bounded = prompt_.stream && limits().stream_timeout > Duration::zero();
  return bounded ? started_at_ + limits().stream_timeout : never;
}

// For a wait that the gateway's stop or a time-out has ended.
wire::Problem Pick::interruption(net::Fault fault) {
  record_.end = End::gateway;
  if (fault == net::Fault::interrupted) return proxy::shutting_down();
  if (Clock::now() >= stream_deadline()) return proxy::out_of_time(replica_name(), "stream_timeout");
  // Envoy also falls silent while its client does not read, so that says nothing of the replica.
  if (first_byte_by_ == never) {
    return proxy::out_of_time(replica_name(), "silence_timeout");
  }
  record_.end = End::replica;
  outcome_ = Outcome::broken;
  return proxy::out_of_time(replica_name(), prompt_.stream ? "stream_first_byte_timeout" : "plain_first_byte_timeout");
}

net::Task<bool> Pick::read_reply_head() {
  const auto next = co_await receive(std::min(first_byte_by_, stream_deadline()));
  if (!next && next.error() == net::Fault::closed) co_return envoy_left();
  if (!next) {
    auto problem = interruption(next.error());
    co_return fail(std::move(problem), record_.end);
  }
  if (!next->has_response_headers()) co_return out_of_order("response_headers");
  auto head = head_of(next->response_headers(), reply_head_bytes_max);
  if (!head || head->status == 0) co_return out_of_order("response_headers with a :status");
  reply_ = std::move(*head);
  reply_has_body_ = !next->response_headers().end_of_stream();
  follow_envoy_to(served_by(*next));
  if (worker_.runtime.recorder() == nullptr) prompt_.blocks = std::vector<Block>();  // the index has them now
  if (!refuse_for_envoy(reply_details_of(*next))) co_return false;

  record_.phase = telemetry::Phase::relay;
  if (lease_) call_->replied(reply_, *lease_);
  tap_.emplace(reply_, *call_);
  if (hides_usage_) tap_->hide_usage_event();
  if (tenant_ != nullptr && reply_.status >= 300) tap_->hide_salt(body_.bytes.view());
  if (call_->wraps_errors() && reply_.status >= 300) {
    co_await wrap_error();
    co_return false;
  }
  body_ = {};
  co_return true;
}

// Where Envoy got no reply it makes one up, in plain text. The client gets ours, and the replica the blame.
bool Pick::refuse_for_envoy(std::string_view details) {
  if (!details.starts_with("upstream_reset_before_response_started") || wire::contains(details, "overflow"))
    return true;
  const bool timed_out = wire::contains(details, "connection_timeout");
  if (timed_out || wire::contains(details, "connection_failure")) {
    outcome_ = Outcome::unreachable;
    return fail(proxy::no_connection(replica_name(), timed_out ? net::Fault::unreachable : net::Fault::refused),
                End::replica);
  }
  outcome_ = Outcome::broken;
  return fail(proxy::no_reply(replica_name(), net::Fault::closed), End::replica);
}

// Envoy may overrule us. The load and the prefix then belong to the replica that it chose, if that is one of the
// pool's.
void Pick::follow_envoy_to(std::string_view served) {
  if (served.empty() || served == destination_) return;
  const std::array place{std::string(served)};
  prompt_.subset = worker_.addresses.keys_at(*pool_, place);
  if (std::ranges::binary_search(prompt_.subset, lease_->backend()->key())) return;
  lease_.reset();
  if (prompt_.subset.empty()) return;
  auto lease = pool_->admit(prompt_, {.route = call_->route().name, .read_at = started_at_});
  if (lease && !lease->waiting()) lease_.emplace(std::move(*lease));
}

// For an API whose clients get a replica's refusal as an error of ours.
net::Task<> Pick::wrap_error() {
  outcome_ = tap_->outcome();
  std::string text;
  const Time deadline = Clock::now() + wrapped_error_patience;
  for (bool more = reply_has_body_; more && text.size() < wrapped_error_bytes_max;) {
    const auto next = co_await receive(deadline);
    if (!next || !next->has_response_body()) break;
    text += std::string_view(next->response_body().data()).substr(0, wrapped_error_bytes_max - text.size());
    more = !next->response_body().end_of_stream();
  }
  if (tenant_ != nullptr) text = std::string(proxy::SaltMask(body_.bytes.view()).pass(text));
  fail(proxy::unusable_reply(replica_name(), reply_.status, text), End::replica);
}

// The lease ends before the client can act on the reply's last byte.
net::Task<> Pick::relay() {
  std::string fields;
  call_->append_fields(fields, reply_);
  if (tap_->keeps_length() && reply_.content_length) {
    net::append_field(fields, "content-length", std::to_string(*reply_.content_length));
  }
  append_own_fields(fields);
  record_.status = reply_.status;
  bool ended = !reply_has_body_;
  if (ended) {
    outcome_ = tap_->outcome();
    end_lease();
  }
  bool sent = co_await send(pass_reply_head(reply_, fields));

  for (Time deadline = first_byte_by_; sent && !ended;) {
    const auto next = co_await receive(std::min(deadline, stream_deadline()));
    if (!next && next.error() == net::Fault::closed) break;
    if (!next) co_return co_await break_off(interruption(next.error()));
    const bool trailers = next->has_response_trailers();
    if (!trailers && !next->has_response_body()) {
      out_of_order("response_body");
      co_return;
    }
    ended = trailers || next->response_body().end_of_stream();
    const std::string piece = tap_->pass(next->response_body().data(), ended);
    note_progress();
    const bool broken = ended && tap_->cut_short();
    if (ended) outcome_ = broken ? Outcome::broken : tap_->outcome();
    if (ended) end_lease();
    sent = co_await send_body(Side::reply, piece, /*last=*/ended && !trailers && !broken);
    if (broken) {
      record_.end = End::replica;
      co_return co_await break_off(proxy::broken_reply(replica_name(), net::Fault::closed));
    }
    if (sent && trailers) sent = co_await send(pass_trailers(Side::reply));
    // Events may come before the prefill is over, so they can lengthen the wait for a token but never shorten it.
    if (!tap_->carries_events() || record_.time_to_first_token) first_byte_by_ = never;
    deadline = std::max(Clock::now() + limits().silence_timeout, first_byte_by_ == never ? Time() : first_byte_by_);
  }

  // SDKs close as soon as they have read [DONE], which may be before the reply's last chunk.
  if (ended || tap_->seen().saw_end()) {
    outcome_ = tap_->outcome();
    channel_.set_status({});
  } else {
    envoy_left();
  }
}

void Pick::note_progress() {
  if (record_.time_to_first_token || !tap_->seen().saw_token() || !tap_->carries_events()) return;
  record_.time_to_first_token = Clock::now() - started_at_;
  if (lease_) lease_->first_token();
}

// The call then ends with an error, so that even a client that ignores the event sees no clean end.
net::Task<> Pick::break_off(wire::Problem problem) {
  error_code_ = problem.code;
  end_lease();
  channel_.set_status({RpcStatus::Code::aborted, problem.message});
  const std::string event = tap_->break_off(problem);
  std::ignore = co_await send_body(Side::reply, event, /*last=*/false);
}

}  // namespace warmroute::extproc
