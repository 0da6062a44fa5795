#include "proxy/forwarder.hpp"

#include <tuple>

#include "proxy/crash_guard.hpp"
#include "proxy/credentials.hpp"
#include "proxy/fields.hpp"
#include "proxy/kv_binding.hpp"
#include "proxy/pool_keys.hpp"
#include "proxy/problems.hpp"
#include "proxy/replica_check.hpp"
#include "proxy/stale_lists.hpp"
#include "proxy/tenants/steps.hpp"

namespace warmroute::proxy {

using core::Outcome;
using telemetry::End;

void Forwarder::begin() {
  request_.interrupt = [this] {
    if (upstream_) upstream_->interrupt();
  };
  resent_ = request_.is_delivered_once;  // only a new connection is sure not to be stale
  request_.watch_client();
  deadlines_.start(request_.started_at);
  request_.worker.watch(*this);
}

void Forwarder::end() {
  unlink();
  request_.interrupt = nullptr;
  relay_.reset();
  // A connection in the middle of a reply is closed, which is how an engine learns to stop.
  if (upstream_) request_.worker.origin(request_.lease->backend()).give_back(std::move(upstream_), Clock::now());
}

void Forwarder::look(Time now) {
  if (request_.client_left || (relay_ && relay_->first_token_at())) {
    unlink();
    return;
  }
  const bool overdue = upstream_ && !request_.client.reply_began() && !request_.is_delivered_once &&
                       (now - attempted_at_ >= request_.limits().hang_timeout || request_.lease->backend()->is_asleep);
  if (overdue && !replica_hangs_ && request_.lease->give_up_if_hung()) {
    replica_hangs_ = true;
    upstream_->interrupt();
  }
  if (!replica_hangs_) keep_open_.look(now, current_relay());
}

// False if the request has ended.
net::Task<bool> Forwarder::wait_until_cleared() {
  for (bool settled = false; !settled;) {
    while (request_.lease->waiting()) {
      const bool granted = co_await admission_.wait_in_queue();
      if (!granted) co_return false;
      deadlines_.start(Clock::now());
    }
    settled = !admission_.doubts_model();
    if (!settled) settled = co_await admission_.confirm_model();
    if (request_.problem || request_.client_left) co_return false;
  }
  request_.record.phase = telemetry::Phase::connect;
  if (!any_crash_suspects(request_)) co_return true;
  co_return co_await clear_of_crashes(request_);
}

net::Task<bool> Forwarder::connect() {
  for (;;) {
    if (request_.lease->waiting() || admission_.doubts_model() || any_crash_suspects(request_)) {
      const bool cleared = co_await wait_until_cleared();
      if (!cleared) co_return false;
    }
    request_.record.phase = telemetry::Phase::connect;
    const auto miss = co_await attempt();
    if (request_.client_left) co_return false;
    if (miss) {
      if (!recover(*miss)) co_return false;
      continue;
    }
    const unsigned status = upstream_->reply().head().status;
    if (may_have_dropped_model(request_, status)) co_await await_fresh_lists(request_);
    const Outcome outcome = core::outcome_of({.status = status});
    if (outcome == Outcome::served || !move_past_reply(outcome)) co_return true;
  }
}

std::string Forwarder::head_for(const net::Origin& origin) const {
  const Call& call = *request_.call;
  const runtime::Backend& backend = *request_.lease->backend();
  const bool must_read_reply = request_.reads_reply() || admission_.hides_usage() || keep_open_.may_open_stream();
  const Forwarding forwarding{
      .target = call.target(backend),
      .body_bytes = request_.bytes().size(),
      .uncompressed = must_read_reply,
      .without_credentials = withholds_credentials(request_.client.request(), request_.settings()),
      .may_use_key = is_vouched_for(request_)};
  return upstream_head(call.request(), forwarding, origin, backend);
}

net::Task<std::optional<Forwarder::Miss>> Forwarder::open_connection(net::Origin& origin, bool last_was_cut) {
  auto fresh = co_await origin.connect();
  if (!fresh) {
    // Our own lack of descriptors says nothing of the replica.
    if (fresh.error() == net::Fault::no_descriptors)
      co_return Miss{.fault = fresh.error(), .outcome = Outcome::cancelled};
    co_return Miss{.fault = fresh.error(), .outcome = Outcome::unreachable, .died = last_was_cut};
  }
  upstream_ = std::move(*fresh);
  if (may_have_changed(request_)) {
    const bool same = co_await still_serves(request_);
    if (!same) co_return Miss{.fault = net::Fault::refused, .outcome = Outcome::unreachable};
  }
  co_return std::nullopt;
}

net::Task<std::optional<Forwarder::Miss>> Forwarder::attempt() {
  if (!is_still_apart(request_)) co_return Miss{.fault = net::Fault::refused, .outcome = Outcome::cancelled};
  ++request_.record.attempts;
  attempted_at_ = Clock::now();
  end_noted_ = false;
  request_.lease->note_sent(attempted_at_);
  bind_to_tokens(request_);
  net::Origin& origin = request_.worker.origin(request_.lease->backend());
  const config::Limits& limits = request_.limits();
  origin.set_limits({.connect_timeout = limits.connect_timeout, .idle_timeout = limits.backend_idle_timeout});
  const std::string head = head_for(origin);
  // A request that kills connections looks like a stale one each time, so after one resend it gets only new ones.
  bool was_cut = false;
  for (upstream_ = resent_ ? nullptr : origin.take_idle(attempted_at_);; upstream_ = nullptr) {
    if (!upstream_) {
      const auto miss = co_await open_connection(origin, was_cut);
      if (miss) co_return miss;
    }
    if (request_.client_left) co_return Miss{.fault = net::Fault::interrupted, .outcome = Outcome::cancelled};
    const auto answered = co_await upstream_->exchange(head, request_.bytes(), deadlines_.head_by());
    if (answered) co_return std::nullopt;
    if (!upstream_->proved_stale()) co_return Miss{.fault = answered.error(), .outcome = Outcome::broken};
    resent_ = was_cut = true;
  }
}

// For a reply that does no work: true if the lease has moved on, and otherwise the client gets that reply.
bool Forwarder::move_past_reply(Outcome outcome) {
  note_end(outcome);
  if (request_.client.reply_began() || !admission_.move_on(outcome)) return false;
  drop_reply();
  return true;
}

// After an attempt that gave no reply: true if there will be another, and otherwise the request has failed.
bool Forwarder::recover(Miss miss) {
  if (request_.is_cut_off) return request_.fail(shutting_down());
  const bool hung = std::exchange(replica_hangs_, false);
  if (hung) {
    miss.outcome = Outcome::unreachable;
    miss.died = !request_.lease->backend()->is_asleep;
  }
  const bool late = miss.outcome == Outcome::broken && miss.fault == net::Fault::timed_out;
  const std::string_view limit = hung ? "hang_timeout" : deadlines_.expired_limit(current_relay());
  drop_reply();
  note_end(miss.outcome, miss.died);

  // A request that has reached no replica is not being retried, so our own comments need not stop it.
  const bool untouched = miss.outcome == Outcome::unreachable || !request_.client.reply_began();
  const bool may_move = untouched && miss.outcome != Outcome::cancelled && Clock::now() < deadlines_.head_by();
  if (may_move && admission_.move_on(miss.outcome)) return true;

  request_.outcome = late && Clock::now() >= deadlines_.end_by() ? Outcome::cancelled : miss.outcome;
  const std::string& replica = request_.lease->backend()->name;
  if (hung || late) return request_.fail(out_of_time(replica, limit), End::replica);
  const auto problem_of = miss.outcome == Outcome::broken ? no_reply : no_connection;
  return request_.fail(problem_of(replica, miss.fault), End::replica);
}

void Forwarder::note_end(Outcome outcome, bool died) {
  if (std::exchange(end_noted_, true)) return;
  note_for_crashes(request_,
                   {.outcome = outcome, .status = upstream_ ? upstream_->reply().head().status : 0, .died = died});
}

void Forwarder::drop_reply() {
  relay_.reset();
  upstream_ = nullptr;
}

net::Task<bool> Forwarder::relay() {
  request_.record.phase = telemetry::Phase::relay;
  if (!begin_relay()) {
    co_await fail_with_reply();
    co_return false;
  }

  Relay::Timing timing = deadlines_.for_reply(relay_->head());
  timing.client_streams = request_.prompt.stream;
  auto last_piece = co_await relay_->run(timing, request_.body);
  if (!last_piece && last_piece.error().fruitless) {
    if (move_past_reply(relay_->outcome())) co_return true;
    last_piece = co_await relay_->run(timing, request_.body);
  }
  if (!last_piece && !request_.client.reply_began() && !request_.client_left) {
    const Miss miss{.fault = last_piece.error().fault, .outcome = Outcome::broken};
    co_return recover(miss);
  }
  unlink();
  request_.body = {};
  record_reply(static_cast<bool>(last_piece));

  // SDKs close as soon as they have read [DONE], which may be before the reply's last chunk.
  if (last_piece || relay_->seen().saw_end()) {
    request_.record.end = End::complete;
    const Outcome outcome = relay_->outcome();
    note_end(outcome);
    request_.lease->finish(outcome, request_.record.usage);
    const auto rest = last_piece ? *last_piece : std::string_view();
    std::ignore = co_await request_.client.write_last(rest);
  } else if (request_.client_left || last_piece.error().client_side) {
    request_.record.end = End::client;
  } else {
    co_await break_off(last_piece.error().fault);
  }
  co_return false;
}

// False if the client cannot take this reply as it is: it was promised a stream, or its API wraps errors.
bool Forwarder::begin_relay() {
  Call& call = *request_.call;
  const net::Head& reply = upstream_->reply().head();
  call.replied(reply, *request_.lease);
  relay_.emplace(upstream_->reply(), request_.client, *request_.lease, call,
                 request_.worker.server_limits().body.budget);
  if (admission_.hides_usage()) relay_->filter().hide_usage_event();
  if (reply.status >= 300) {
    relay_->filter().hide_salt(salt_mask_for(request_));
    if (call.wraps_errors()) return false;
  }
  if (request_.client.reply_began()) return relay_->carries_events();
  std::string fields;
  call.append_fields(fields, reply);
  request_.append_own_fields(fields, &reply);
  request_.client.begin_reply(reply.status, reply.reason, fields, relay_->length());
  return true;
}

net::Task<> Forwarder::fail_with_reply() {
  unlink();
  request_.outcome = relay_->outcome();
  const net::BodyLimits bounds{.bytes_max = std::size_t{16} << 10U, .patience = 1s};
  const auto body = co_await upstream_->reply().read_whole_body(bounds);
  std::string text(body ? body->bytes.view() : "");
  if (const auto mask = salt_mask_for(request_)) text = std::string(mask->pass(text));
  request_.fail(unusable_reply(request_.lease->backend()->name, relay_->head().status, text), End::replica);
}

void Forwarder::record_reply(bool whole) {
  telemetry::RequestRecord& record = request_.record;
  if (whole || request_.client.reply_began()) record.status = relay_->head().status;
  record.usage = relay_->filter().usage();
  if (const auto time = relay_->first_token_at()) record.time_to_first_token = *time - request_.started_at;
}

net::Task<> Forwarder::break_off(net::Fault fault) {
  const std::string& replica = request_.lease->backend()->name;
  auto problem = fault == net::Fault::timed_out ? out_of_time(replica, deadlines_.expired_limit(current_relay()))
                                                : broken_reply(replica, fault);
  if (request_.is_cut_off) problem = shutting_down();
  const bool too_long = request_.is_cut_off || Clock::now() >= deadlines_.end_by();  // says nothing of the replica
  request_.record.end = too_long ? End::gateway : End::replica;
  request_.error_code = problem.code;
  if (!too_long) note_end(Outcome::broken);
  request_.lease->finish(too_long ? Outcome::cancelled : Outcome::broken, request_.record.usage);
  co_await relay_->break_off(problem);
}

}  // namespace warmroute::proxy
