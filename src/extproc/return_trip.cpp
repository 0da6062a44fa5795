#include "extproc/return_trip.hpp"

#include "proxy/crash_guard.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/steps.hpp"
#include "wire/sse.hpp"

namespace warmroute::extproc {
namespace {

using core::Outcome;
using telemetry::End;

constexpr std::size_t wrapped_error_bytes_max = std::size_t{16} << 10U;
constexpr Duration wrapped_error_patience = 1s;

}  // namespace

bool settle_without_reply(proxy::Request& request, net::Fault fault) {
  if (fault == net::Fault::closed) {
    request.record.end = End::client;
  } else if (fault == EnvoyClient::out_of_order) {
    request.record.end = End::gateway;
    request.error_code = "unexpected_message";
  } else {
    return false;
  }
  return true;
}

ReturnTrip::ReturnTrip(proxy::Request& request, EnvoyClient& envoy, Channel& channel)
    : request_(request), envoy_(envoy), channel_(channel) {
  deadlines_.start(Clock::now());
}

std::string_view ReturnTrip::replica_name() const {
  return request_.lease ? std::string_view(request_.lease->backend()->name) : "of Envoy's choice";
}

// For a wait that the gateway's stop or a time-out has ended.
wire::Problem ReturnTrip::interruption() {
  request_.record.end = End::gateway;
  if (request_.is_cut_off) return proxy::shutting_down();
  const bool too_long = Clock::now() >= deadlines_.end_by();
  // Envoy also falls silent while its client does not read, so that says nothing of the replica.
  if (!too_long && progress_ == Progress::flowing) return proxy::out_of_time(replica_name(), "silence_timeout");
  if (!too_long) {
    request_.record.end = End::replica;
    request_.outcome = Outcome::broken;
  }
  return proxy::out_of_time(replica_name(), deadlines_.expired_limit(nullptr));
}

net::Task<std::optional<EnvoyClient::ReplyHead>> ReturnTrip::await_head() {
  auto reply = co_await envoy_.read_reply_head(deadlines_.head_by());
  if (reply) co_return std::move(*reply);
  if (!settle_without_reply(request_, reply.error())) {
    auto problem = interruption();
    request_.fail(std::move(problem), request_.record.end);
  }
  co_return std::nullopt;
}

// Where Envoy got no reply it makes one up, in plain text. The client gets ours, and the replica the blame.
bool ReturnTrip::replica_has_replied(std::string_view details) {
  if (details == "no_healthy_upstream") {
    return request_.fail({503, "destination_ignored",
                          "Envoy did not use the replica that was picked. Its ext_proc filter needs envoy.lb among its "
                          "receiving_namespaces, and its cluster must read the destination from there."});
  }
  if (!details.starts_with("upstream_reset_before_response_started")) return true;
  if (wire::contains(details, "overflow")) {
    return request_.fail({503, "overloaded", "Envoy's circuit_breakers allow no more requests. Try again shortly."});
  }
  const bool timed_out = wire::contains(details, "connection_timeout");
  if (timed_out || wire::contains(details, "connection_failure")) {
    request_.outcome = Outcome::unreachable;
    const net::Fault fault = timed_out ? net::Fault::unreachable : net::Fault::refused;
    return request_.fail(proxy::no_connection(replica_name(), fault), End::replica);
  }
  request_.outcome = Outcome::broken;
  return request_.fail(proxy::no_reply(replica_name(), net::Fault::closed), End::replica);
}

net::Task<> ReturnTrip::relay(const EnvoyClient::ReplyHead& reply, bool hides_usage) {
  if (!replica_has_replied(reply.details)) co_return;
  const net::Head& head = reply.head;
  proxy::Call& call = *request_.call;
  request_.record.phase = telemetry::Phase::relay;
  if (request_.lease) call.replied(head, *request_.lease);
  if (head.status >= 300 && call.wraps_errors()) co_return co_await wrap_error(head.status);

  filter_.emplace(head, call, request_.worker.server_limits().body.budget);
  if (request_.lease && request_.lease->grant().silence_is_habit) filter_->note_that_silence_is_habit();
  if (hides_usage) filter_->hide_usage_event();
  if (head.status >= 300) filter_->hide_salt(proxy::salt_mask_for(request_));
  request_.body = {};
  request_.record.status = head.status;
  std::string fields;
  call.append_fields(fields, head);
  request_.append_own_fields(fields, &head);
  envoy_.relay(head);
  envoy_.begin_reply(head.status, "", fields, filter_->keeps_length() ? head.content_length : std::nullopt);
  co_await relay_body(deadlines_.for_reply(head));
}

// For an API whose clients get a replica's refusal as an error of ours.
net::Task<> ReturnTrip::wrap_error(unsigned status) {
  std::string text;
  const Time deadline = Clock::now() + wrapped_error_patience;
  while (!envoy_.has_read_reply() && text.size() < wrapped_error_bytes_max) {
    const auto piece = co_await envoy_.read_reply_piece(deadline);
    if (!piece) break;
    text.append(*piece, 0, wrapped_error_bytes_max - text.size());
  }
  if (const auto mask = proxy::salt_mask_for(request_)) text = std::string(mask->pass(text));
  request_.outcome = core::outcome_of({.status = status});
  request_.fail(proxy::unusable_reply(replica_name(), status, text), End::replica);
}

net::Task<> ReturnTrip::relay_body(proxy::Relay::Timing timing) {
  std::string passed;
  while (!envoy_.has_read_reply()) {
    const auto sent = co_await envoy_.write(passed);
    Result<std::string, net::Fault> piece = net::Fault::closed;
    const Time deadline = std::min(timing.deadline(progress_, Clock::now()), timing.end_by);
    if (sent) piece = co_await envoy_.read_reply_piece(deadline);
    // SDKs close as soon as they have read [DONE], which may be before the reply's last chunk.
    if (!piece && filter_->seen().saw_end()) {
      channel_.set_status({});
      co_return end_lease(filter_->outcome());
    }
    if (!piece && settle_without_reply(request_, piece.error())) {
      proxy::note_for_crashes(request_, {.outcome = Outcome::broken});  // Envoy does not say which side has left
      co_return end_lease(Outcome::cancelled);
    }
    if (!piece) co_return co_await break_off(interruption());
    passed = filter_->pass(*piece, envoy_.has_read_reply());
    filter_->settle();
    note_progress();
    if (filter_->overflowed()) break;
  }
  if (filter_->overflowed() || filter_->cut_short()) {
    request_.record.end = End::replica;
    request_.outcome = Outcome::broken;
    std::ignore = co_await envoy_.write(passed);
    const net::Fault fault = filter_->overflowed() ? net::Fault::body_too_large : net::Fault::closed;
    co_return co_await break_off(proxy::broken_reply(replica_name(), fault));
  }
  end_lease(filter_->outcome());  // before the client can act on the reply
  std::ignore = co_await envoy_.write_last(passed);
}

void ReturnTrip::note_progress() {
  if (progress_ == Progress::flowing) return;
  progress_ = filter_->carries_events() && !filter_->is_generating() ? Progress::no_token_yet : Progress::flowing;
  if (progress_ != Progress::flowing || !filter_->carries_events()) return;
  request_.record.time_to_first_token = Clock::now() - request_.started_at;
  if (request_.lease) request_.lease->first_token();
}

void ReturnTrip::end_lease(Outcome outcome) {
  request_.record.usage = filter_->usage();
  proxy::note_for_crashes(request_, {.outcome = outcome, .status = request_.record.status});
  if (request_.lease) request_.lease->finish(outcome, request_.record.usage);
}

// The call then ends with an error, so that even a client that ignores the event sees no clean end.
net::Task<> ReturnTrip::break_off(wire::Problem problem) {
  request_.error_code = problem.code;
  end_lease(request_.outcome);
  channel_.set_status({RpcStatus::Code::aborted, problem.message});
  const std::string event = filter_->break_off(problem);
  std::ignore = co_await envoy_.write(event);
}

}  // namespace warmroute::extproc
