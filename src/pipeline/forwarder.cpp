#include "pipeline/forwarder.hpp"

#include <tuple>

#include "apis/control_paths.hpp"
#include "apis/credentials.hpp"
#include "apis/problems.hpp"
#include "features/access/access.hpp"
#include "features/crash_guard/crash_guard.hpp"
#include "features/kv_binding/kv_binding.hpp"
#include "features/model_lists/model_lists.hpp"
#include "features/tenants/tenants.hpp"
#include "features/tracing/tracing.hpp"

namespace warmroute::pipeline {

using core::Outcome;
using telemetry::End;

Forwarder::Forwarder(Request& request, Placement& placement, Upstream& upstream)
    : request_(request),
      placement_(placement),
      upstream_(upstream),
      is_repeatable_(request.settings().allow_paths.empty() || apis::is_known_route(*request.call)) {
  request_.waits.interrupt = [this] {
    upstream_.interrupt();
    if (split_) split_->interrupt();
  };
  request_.watch_client();
  if (request_.report.id.empty()) request_.identify();
  deadlines_.start(request_.started_at);
  if (upstream_.is_direct()) request_.worker.watch(*this);
}

Forwarder::~Forwarder() {
  request_.waits.interrupt = nullptr;
  relay_.reset();
  upstream_.close();
}

void Forwarder::look(Time now) {
  if (request_.waits.client_left) return unlink();
  if (relay_ && relay_->first_token_at()) {
    if (!resumption_ || !resumption_->can_resume()) return unlink();
    if (resumption_->leave_if_drained()) upstream_.interrupt();
    return;
  }
  if (split_) split_->look(now);
  const Attempt& attempt = request_.attempt;
  const bool overdue = upstream_.is_open() && !request_.client.reply_began() && is_repeatable_ &&
                       (now - attempt.sent_at >= request_.limits().hang_timeout || attempt.backend()->is_asleep);
  if (overdue && !course_.replica_hangs && request_.lease().give_up_if_hung()) {
    course_.replica_hangs = true;
    upstream_.interrupt();
  }
  if (!course_.replica_hangs) keep_open_.look(now);
}

bool Forwarder::must_wait() const {
  return request_.lease().waiting() || placement_.must_confirm_model() || features::any_crash_suspects(request_) ||
         features::lacks_replicas_list(request_);
}

Task<bool> Forwarder::wait() {
  for (bool settled = false; !settled;) {
    while (request_.lease().waiting()) {
      const bool granted = co_await placement_.wait_in_queue();
      if (!granted) co_return false;
      deadlines_.start(Clock::now());
    }
    settled = !placement_.must_confirm_model();
    if (!settled) settled = co_await placement_.confirm_model();
    if (request_.report.problem || request_.waits.client_left) co_return false;
  }
  request_.report.record.phase = telemetry::Phase::connect;
  while (features::lacks_replicas_list(request_) && !request_.waits.are_ended()) co_await net::sleep_for(2ms);
  if (!features::any_crash_suspects(request_)) co_return true;
  co_return co_await features::clear_of_crashes(request_);
}

apis::Forwarding Forwarder::forwarding() const {
  const apis::Call& call = *request_.call;
  const apis::Route& route = call.route();
  const bool is_for_container = request_.attempt.backend()->is_container && route.api != prompt::Api::other &&
                                route.api != prompt::Api::own && !route.is_native;
  const bool reads_reply = request_.caller.tenant != nullptr || call.dialect().reads_reply ||
                           request_.attempt.hides_usage ||
                           request_.report.record.response_cache == telemetry::Repeat::miss;
  return {.target = is_for_container ? "/invocations" : std::string_view(call.request().target),
          .body_bytes = prompt::size_of(request_.body.bytes(), request_.attempt.edits),
          .uncompressed = reads_reply || (upstream_.is_direct() && keep_open_.may_open_stream()),
          .without_credentials = apis::withholds_credentials(request_.client.request(), request_.settings()),
          .may_use_key = features::is_vouched_for(request_),
          .is_repeatable = is_repeatable_,
          .own_fields = traceparent_,
          .request_id = request_.report.id};
}

Task<Outcome> Forwarder::attempt() { return request_.trace ? attempt_in_span() : send_and_relay(); }

Task<Outcome> Forwarder::attempt_in_span() {
  const features::Step span(request_);
  traceparent_ = span.traceparent();
  const Outcome outcome = co_await send_and_relay();
  const bool has_left = request_.waits.client_left && !(relay_ && relay_->has_said_all());
  span.end_attempt("attempt", has_left ? Outcome::cancelled : outcome, course_.status,
                   relay_ ? relay_->filter().usage() : Usage());
  co_return outcome;
}

Task<Outcome> Forwarder::send_and_relay() {
  telemetry::RequestRecord& record = request_.report.record;
  record.phase = telemetry::Phase::connect;
  if (!features::is_still_apart(request_)) {
    // Envoy would not try again, so the replica is passed over.
    co_return note_miss(
        {.fault = net::Fault::refused, .outcome = upstream_.is_direct() ? Outcome::cancelled : Outcome::unreachable});
  }
  ++record.attempts;
  request_.attempt.sent_at = Clock::now();
  request_.lease().note_sent(request_.attempt.sent_at);
  if (split_ || resumption_) request_.attempt.drop_extras();
  features::bind_to_tokens(request_);
  const apis::Forwarding how = forwarding();
  const bool has_extras =
      split_ || resumption_ || request_.lease().pool().transfers_kv() || features::Resumption::is_wanted(request_);
  auto sending = has_extras ? send_with_extras(how) : upstream_.send(how, deadlines_.head_by());
  const auto miss = co_await sending;
  if (request_.waits.client_left) co_return Outcome::cancelled;
  if (miss) co_return note_miss(*miss);

  course_.status = upstream_.head().status;
  const Outcome by_status = core::outcome_of({.status = course_.status});
  if (by_status != Outcome::served) {
    if (upstream_.can_send_again() && features::may_have_dropped_model(request_, course_.status)) {
      co_await features::await_fresh_lists(request_);
    }
    co_return note_end(by_status);
  }
  if (!begin_relay()) co_return by_status;
  const auto result = co_await relay_->run(timing_);
  co_return note_relayed(result);
}

Task<std::optional<Miss>> Forwarder::send_with_extras(apis::Forwarding how) {
  if (!resumption_ && upstream_.is_direct() && features::Resumption::is_wanted(request_)) {
    resumption_ = std::make_unique<features::Resumption>(request_);
  }
  if (resumption_) {
    const bool is_exact = co_await resumption_->prepare();
    if (!is_exact) {
      request_.fail(resumption_->explain(apis::cannot_resume()), End::replica);
      co_return Miss{.fault = net::Fault::closed, .outcome = Outcome::cancelled};
    }
    how.body_bytes = prompt::size_of(request_.body.bytes(), request_.attempt.edits);
    how.uncompressed = how.uncompressed || resumption_->can_resume();
  }
  if (!split_ && request_.lease().pool().transfers_kv()) split_ = std::make_unique<Split>(request_, upstream_);
  auto sending = split_ ? split_->send(how, deadlines_.head_by()) : upstream_.send(how, deadlines_.head_by());
  co_return co_await sending;
}

bool Forwarder::was_called_off() const {
  return ((split_ && split_->lacks_prefill()) || (resumption_ && resumption_->has_left())) &&
         !request_.waits.are_ended();
}

Outcome Forwarder::note_relayed(Result<std::string_view, Relay::Failure> result) {
  if (!result && result.error().fruitless) return note_end(relay_->outcome());
  if (!result && !request_.client.reply_began() && !request_.waits.client_left && !result.error().client_side) {
    return note_miss({.fault = result.error().fault, .outcome = Outcome::broken});
  }
  course_.last_piece = result;
  if (result || relay_->has_said_all()) return relay_->outcome();
  return was_called_off() ? Outcome::cancelled : Outcome::broken;
}

Outcome Forwarder::note_miss(Miss miss) {
  if (request_.waits.is_cut_off || was_called_off()) miss.outcome = Outcome::cancelled;
  if (course_.replica_hangs && !request_.waits.is_cut_off) {
    miss.outcome = Outcome::unreachable;
    miss.died = !request_.attempt.backend()->is_asleep;
    course_.expired_limit = "hang_timeout";
  } else if (miss.outcome == Outcome::broken && miss.fault == net::Fault::timed_out) {
    course_.expired_limit = deadlines_.expired_limit(relay_ ? &*relay_ : nullptr);
  }
  course_.miss = miss;
  course_.status = 0;
  course_.replica_hangs = false;
  relay_.reset();
  upstream_.close();
  return note_end(miss.outcome, miss.died);
}

Outcome Forwarder::note_end(Outcome outcome, bool died) {
  if (!std::exchange(course_.end_is_noted, true)) {
    features::note_for_crashes(request_, {.outcome = outcome, .status = course_.status, .died = died});
  }
  return outcome;
}

core::Progress Forwarder::progress() const {
  const bool is_late = course_.miss && Clock::now() >= deadlines_.head_by();
  const auto& last_piece = course_.last_piece;
  const bool can_resume = resumption_ && resumption_->can_resume() && !request_.waits.are_ended() &&
                          (!last_piece || (!*last_piece && !last_piece->error().client_side)) &&
                          Clock::now() < deadlines_.end_by();
  return {.client_has_bytes = request_.client.reply_began() || last_piece,
          .is_repeatable = is_repeatable_,
          .can_go_on = !is_late && !request_.report.problem && upstream_.can_send_again(),
          .can_resume = can_resume || (split_ && !last_piece && !is_resuming()),
          .was_called_off = (split_ || resumption_) && was_called_off()};
}

Task<bool> Forwarder::move_on(Outcome outcome) {
  const bool was_watched = is_linked();
  unlink();  // it is between two attempts
  const bool resumes = is_resuming();
  runtime::EndedAttempt failed{.replica = std::string(request_.attempt.replica_name()),
                               .outcome = outcome,
                               .status = course_.status,
                               .duration = Clock::now() - request_.attempt.sent_at};
  bool has_moved = split_ && split_->repeats(outcome);
  if (resumes && !has_moved) {  // only within its pool, where the tokens mean the same
    note_end(outcome);
    request_.lease().note_resuming();
    has_moved = request_.lease().move_on(outcome);
  } else if (!has_moved) {
    has_moved = co_await placement_.move_on(outcome);
  }
  if (resumes && has_moved) {
    if (relay_) co_await close_part();
    deadlines_.start(Clock::now());
  }
  if (was_watched) request_.worker.watch(*this);
  if (!has_moved) co_return false;
  request_.report.failed_attempts.push_back(std::move(failed));
  relay_.reset();
  upstream_.close();
  course_ = {};
  co_return true;
}

// Before another replica goes on with the stream.
Task<> Forwarder::close_part() {
  if (!first_token_at_) first_token_at_ = relay_->first_token_at();
  request_.report.record.usage = usage_so_far();
  const std::string held = relay_->take_held();
  if (!held.empty()) std::ignore = co_await request_.client.write(held);
}

// What a later replica repeats of a stream is dropped before it is read.
Usage Forwarder::usage_so_far() const {
  Usage usage = relay_->filter().usage();
  if (!resumption_) return usage;
  const Usage& earlier = request_.report.record.usage;
  usage.output_events += earlier.output_events;
  if (!usage.prompt_tokens) usage.prompt_tokens = earlier.prompt_tokens;
  if (!usage.cached_tokens) usage.cached_tokens = earlier.cached_tokens;
  return usage;
}

// An engine's error may quote the request, with what we have added to it.
Task<std::unique_ptr<features::SaltMask>> Forwarder::error_mask() const {
  auto mask = co_await features::salt_mask_for(request_);
  if (!split_ || split_->peer_names().empty()) co_return mask;
  if (!mask) mask = std::make_unique<features::SaltMask>();
  mask->hide_too(split_->peer_names());
  co_return mask;
}

// False if the client cannot take this reply as it is: it was promised a stream, or its API wraps errors.
bool Forwarder::begin_relay() {
  request_.report.record.phase = telemetry::Phase::relay;
  const net::Head& reply = upstream_.head();
  relay_.emplace(request_, upstream_);
  timing_ = deadlines_.for_reply(upstream_);
  const bool is_wrapped = reply.status >= 300 && request_.call->dialect().wraps_errors;
  course_.is_usable = !is_wrapped && (!request_.client.reply_began() || relay_->carries_events());
  if (!course_.is_usable || request_.client.reply_began()) return course_.is_usable;
  std::string& fields = request_.worker.scratch_text();
  relay_->filter().append_fields(fields, reply);
  features::append_own_fields(request_, fields, &reply);
  upstream_.note_relayed();
  request_.client.begin_reply(reply.status, reply.reason, fields, relay_->length());
  return true;
}

Task<> Forwarder::conclude(Outcome outcome) {
  if (request_.waits.client_left && !course_.last_piece) co_return note_left();
  if (!course_.miss && !course_.last_piece) {  // a reply that does no work, and that the client gets after all
    unlink();
    std::unique_ptr<features::SaltMask> mask;
    if (course_.status >= 300) mask = co_await error_mask();
    if (!relay_) begin_relay();
    relay_->filter().hide_salt(std::move(mask));
    if (!course_.is_usable) co_return co_await fail_with_reply();
    const auto result = co_await relay_->run(timing_);
    outcome = note_relayed(result);
  }
  if (course_.miss) co_return fail_without_reply();

  unlink();
  request_.body = {};
  const auto& last_piece = *course_.last_piece;
  telemetry::RequestRecord& record = request_.report.record;
  if (last_piece || request_.client.reply_began()) record.status = course_.status;
  record.usage = usage_so_far();
  if (const auto time = first_token_at_ ? first_token_at_ : relay_->first_token_at())
    record.time_to_first_token = *time - request_.started_at;
  // SDKs close as soon as they have read [DONE], which may be before the reply's last chunk.
  if (last_piece || relay_->has_said_all()) {
    record.end = End::complete;
    end_lease(note_end(outcome));  // before the client can act on the reply
    const auto rest = last_piece ? *last_piece : std::string_view();
    std::ignore = co_await request_.client.write_last(rest);
  } else if (last_piece.error().client_side) {
    record.end = End::client;
    note_left();
  } else if (request_.waits.client_left) {
    note_left();
  } else {
    co_await break_off(last_piece.error().fault);
  }
}

// Envoy does not say which side has left, so it may have been the replica.
void Forwarder::note_left() {
  if (!upstream_.is_direct() && request_.report.record.attempts > 0) note_end(Outcome::broken);
}

void Forwarder::end_lease(Outcome outcome) {
  request_.report.outcome = outcome;
  if (request_.attempt.lease) request_.lease().finish(outcome, request_.report.record.usage);
}

void Forwarder::fail_without_reply() {
  const Miss miss = *course_.miss;
  const bool is_too_long =
      miss.outcome == Outcome::broken && miss.fault == net::Fault::timed_out && Clock::now() >= deadlines_.end_by();
  request_.report.outcome = is_too_long ? Outcome::cancelled : miss.outcome;
  const std::string_view replica = request_.attempt.replica_name();
  if (request_.report.problem) return;
  if (request_.waits.is_cut_off) {
    request_.fail(apis::shutting_down());
  } else if (split_ && split_->lacks_prefill()) {
    request_.fail(split_->problem(), End::replica);
  } else if (!course_.expired_limit.empty()) {
    request_.fail(apis::out_of_time(replica, course_.expired_limit), End::replica);
  } else {
    const auto problem_of = miss.outcome == Outcome::broken ? apis::no_reply : apis::no_connection;
    request_.fail(problem_of(replica, miss.fault), End::replica);
  }
}

Task<> Forwarder::fail_with_reply() {
  constexpr std::size_t quoted_bytes_max = std::size_t{16} << 10U;
  request_.report.outcome = relay_->outcome();
  std::string text;
  for (const Time deadline = Clock::now() + 1s;;) {
    const auto piece = upstream_.take_body();
    if (piece) text.append(piece->substr(0, quoted_bytes_max - text.size()));
    if (!piece || upstream_.done() || text.size() == quoted_bytes_max) break;
    const auto received = co_await upstream_.receive(deadline);
    if (!received) break;
  }
  const auto mask = co_await error_mask();
  if (mask) text = std::string(mask->pass(text));
  request_.fail(apis::unusable_reply(request_.attempt.replica_name(), course_.status, text), End::replica);
}

Task<> Forwarder::break_off(net::Fault fault) {
  const std::string_view replica = request_.attempt.replica_name();
  const bool timed_out = fault == net::Fault::timed_out;
  auto problem =
      timed_out ? apis::out_of_time(replica, deadlines_.expired_limit(&*relay_)) : apis::broken_reply(replica, fault);
  if (resumption_) problem = resumption_->explain(std::move(problem));
  if (request_.waits.is_cut_off) problem = apis::shutting_down();
  // Envoy also falls silent while its client does not read.
  const bool may_be_clients = timed_out && !upstream_.is_direct() && relay_->progress() == Relay::Progress::flowing;
  const bool is_replicas =
      !request_.waits.is_cut_off && !may_be_clients && !was_called_off() && Clock::now() < deadlines_.end_by();
  request_.report.record.end = is_replicas ? End::replica : End::gateway;
  request_.report.error_code = problem.code;
  end_lease(is_replicas ? note_end(Outcome::broken) : Outcome::cancelled);
  co_await relay_->break_off(problem);
}

}  // namespace warmroute::pipeline
