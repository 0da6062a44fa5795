#include "proxy/exchange.hpp"

#include "base/token_key.hpp"
#include "prompt/usage_option.hpp"
#include "proxy/apis/apis.hpp"
#include "proxy/cascade/cascade.hpp"
#include "proxy/control_paths.hpp"
#include "proxy/credentials.hpp"
#include "proxy/fields.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/screen.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::proxy {
namespace {

using core::Outcome;
using telemetry::End;
using telemetry::Phase;

static_assert(net::Buffer::padding_bytes >= prompt::padding_bytes);

}  // namespace

net::Task<> Exchange::run(net::ServerConnection& connection) {
  const bool whole = co_await read(connection);
  if (!connection.request_began()) co_return;
  const bool for_engine = whole && !answer_locally() && (tenant_ == nullptr || screen_for_tenant());
  if (for_engine) fingerprint();
  // Not in admit, or a cascade's first call would spend the room that its second needs.
  if (for_engine && within_cap()) {
    if (Cascade::is_asked_for(prompt_, *snapshot_->settings)) {
      co_await Cascade::serve(*this);
    } else if (names_router()) {
      const bool admitted = co_await admit_by_router();
      if (admitted) co_await forward();
    } else if (admit()) {
      co_await forward();
    }
    if (repeat_) co_await follow();
  }
  co_await finish();
}

net::Task<> Exchange::forward() {
  client_.on_hangup([this] { client_left(); });
  commented_at_ = started_at_;
  start_first_byte_clock(started_at_);
  worker_.watch(*this);
  for (bool again = true; again;) {
    again = co_await connect();
    if (again) again = co_await relay();
  }
}

net::Task<bool> Exchange::read(net::ServerConnection& connection) {
  auto body = co_await connection.read_request(worker_.server_limits());
  started_at_ = Clock::now();
  snapshot_ = worker_.snapshot();
  if (!body) {
    make_call();
    const End end = body.error() == net::Fault::closed ? End::client : End::gateway;
    co_return fail(unreadable_request(body.error(), worker_.server_limits()), end);
  }
  body_ = std::move(*body);
  const auto tenant = authenticate(client_.request(), body_.bytes.view(), *snapshot_->settings);
  if (tenant) tenant_ = *tenant;
  make_call();
  if (!client_.request().target.starts_with('/')) co_return fail(bad_target(), End::gateway);
  co_return tenant || fail(tenant.error(), End::gateway);
}

void Exchange::make_call() {
  call_ =
      call_for({.request = client_.request(), .snapshot = *snapshot_, .runtime = worker_.runtime(), .tenant = tenant_});
}

bool Exchange::answer_locally() {
  auto answer = call_->answer();
  if (!answer) answer = refuse_control_path(call_->request(), snapshot_->settings->allow_paths);
  if (!answer) return false;
  if (*answer) {
    record_.status = 200;
    own_answer_ = std::move(**answer);
  } else {
    fail(answer->error(), End::gateway);
  }
  return true;
}

void Exchange::fingerprint() {
  record_.phase = Phase::fingerprint;
  read_prompt();
  if (call_->route().generates() && prompt_.blocks.empty()) worker_.runtime().count_unreadable();
}

void Exchange::read_prompt() {
  prompt_ = call_->fingerprint(worker_.reader(), body_.bytes.view());
  if (tenant_ != nullptr) assign(prompt_, call_->route().api, *tenant_);
  prompt_.body_bytes = static_cast<std::uint32_t>(body_.bytes.size());
}

bool Exchange::admit() {
  record_.phase = Phase::admit;
  const auto pool = call_->choose_pool(prompt_, {});
  if (!pool) return fail(pool.error(), End::gateway);
  if ((*pool)->response_cache().enabled() && join_repeats(**pool)) return false;
  const auto refusal = admit_to(**pool);
  return !refusal || fail(refused(*refusal, (*pool)->name()), End::gateway);
}

bool Exchange::within_cap() {
  if (tenant_ == nullptr || tenant_->max_model_units <= 0) return true;
  record_.phase = Phase::admit;
  const Duration wait = worker_.runtime().tenant_caps().check(tenant_->id(), Clock::now());
  return wait <= Duration::zero() || fail(over_cap(*tenant_, wait), End::gateway);
}

std::optional<core::Refusal> Exchange::admit_to(runtime::Pool& pool) {
  if (const auto head_bytes = pool.hashed_head_bytes(); head_bytes > 0) {
    prompt_.head_hash = call_->head_hash(worker_.reader(), body_.bytes.view(), head_bytes);
  }
  if (prompt_.token_ids && pool.follows_kv_events() && !wire::has_hidden_cache_keys(body_.bytes.view())) {
    prompt_.token_marks = marks_of(wire::read_token_ids(body_.bytes.view()));
  }
  auto lease = pool.admit(prompt_, {.route = call_->route().name, .read_at = started_at_});
  if (!lease) return lease.error();
  lease_.emplace(std::move(*lease));
  if (call_->route().generates()) worker_.prefix_breakers().offer(pool, body_.bytes.view(), started_at_);
  if (const auto splice = call_->edit(pool, body_.bytes.view())) edits_.apply(*splice, body_.bytes);
  if (const auto& end = lease_->wanted_prefix()) pool.warming().offer(call_->route().api, body_.bytes.view(), *end);
  if (tenant_ != nullptr) withhold_salt_from(pool);
  if (pool.asks_for_usage() && prompt_.stream && !prompt_.blocks.empty()) ask_for_usage();
  const bool needs_blocks = worker_.runtime().recorder() != nullptr || pool.follows_kv_events();
  if (!needs_blocks) prompt_.blocks = std::vector<Block>();  // the index has them now
  return std::nullopt;
}

void Exchange::ask_for_usage() {
  if (!prompt::reports_usage_on_request(call_->route().api)) return;
  const auto splice = prompt::splice_to_ask_for_usage(body_.bytes.view());
  if (splice) edits_.apply(*splice, body_.bytes);
  hides_usage_ = splice.has_value();
}

void Exchange::start_first_byte_clock(Time now) {
  first_byte_by_ = now + (prompt_.stream ? limits().stream_first_byte_timeout : limits().plain_first_byte_timeout);
}

// True once there is the head of a reply that is worth relaying, or that no retry can improve on.
net::Task<bool> Exchange::connect() {
  for (;;) {
    while (lease_->waiting()) {
      const bool granted = co_await wait_in_queue();
      if (!granted) co_return false;
    }
    record_.phase = Phase::connect;
    const auto miss = co_await attempt();
    if (client_left_) co_return false;
    if (!miss && !retry(outcome_of(upstream_->reply().head().status))) co_return true;
    if (miss && !recover(*miss)) co_return false;
  }
}

// Moves the lease to another replica or back to the queue, if this outcome calls for that and it may.
bool Exchange::retry(Outcome outcome) {
  if (outcome != Outcome::busy && outcome != Outcome::errored) return false;
  if (client_.reply_began() || !(lease_->retry(outcome) || lease_->requeue(outcome) || fall_back(outcome)))
    return false;
  relay_.reset();
  upstream_ = nullptr;
  return true;
}

// After an attempt that gave no reply: true if there will be another, and otherwise the request has failed.
bool Exchange::recover(Miss miss) {
  if (cut_off_) return fail(shutting_down(), End::gateway);
  const bool hung = std::exchange(replica_hangs_, false);
  if (hung) miss.outcome = Outcome::unreachable;
  const bool late = miss.outcome == Outcome::broken && miss.fault == net::Fault::timed_out;
  const std::string_view limit = hung ? "hang_timeout" : expired_limit();
  relay_.reset();
  upstream_ = nullptr;
  // A request that has reached no replica is not being retried, so our own comments need not stop it.
  const bool untouched = miss.outcome == Outcome::unreachable || !client_.reply_began();
  if (untouched && miss.outcome != Outcome::cancelled && Clock::now() < head_deadline()) {
    if (lease_->retry(miss.outcome) || lease_->requeue(miss.outcome)) return true;
    if (miss.outcome == Outcome::unreachable && move_to_next_pool()) return true;
    if (fall_back(miss.outcome)) return true;
  }
  outcome_ = late && Clock::now() >= reply_timing().end_by ? Outcome::cancelled : miss.outcome;
  const std::string& replica = lease_->backend()->name;
  if (hung || late) return fail(out_of_time(replica, limit), End::replica);
  return fail((miss.outcome == Outcome::broken ? no_reply : no_connection)(replica, miss.fault), End::replica);
}

bool Exchange::move_to_next_pool() {
  lease_->finish(Outcome::unreachable, {});
  unreachable_pools_.push_back(&lease_->pool());
  edits_.undo(body_.bytes);
  hides_usage_ = false;
  read_prompt();  // its blocks went to the last pool's index
  const auto pool = call_->choose_pool(prompt_, unreachable_pools_);
  return pool && !admit_to(**pool).has_value();
}

Forwarding Exchange::forwarding() const {
  return {.target = call_->target(*lease_->backend()),
          .body_bytes = body_.bytes.size(),
          .uncompressed = tenant_ != nullptr || hides_usage_ || call_->reads_reply() || may_open_stream_itself() ||
                          record_.response_cache == telemetry::Repeat::miss,
          .without_credentials = withholds_credentials(client_.request(), *snapshot_->settings)};
}

net::Task<std::optional<Exchange::Miss>> Exchange::attempt() {
  ++record_.attempts;
  attempted_at_ = Clock::now();
  lease_->note_sent(attempted_at_);
  if (const auto api = call_->route().api;
      !lease_->backend()->kv_events.empty() && (api == prompt::Api::chat || api == prompt::Api::completions)) {
    lease_->bind_later(prompt_, body_.bytes.view(), /*open_ended=*/api == prompt::Api::completions);
  }
  net::Origin& origin = worker_.origin(lease_->backend());
  origin.set_limits({.connect_timeout = limits().connect_timeout, .idle_timeout = limits().backend_idle_timeout});
  const auto head = upstream_head(call_->request(), forwarding(), origin, *lease_->backend());
  // A request that kills connections looks like a stale one each time, so after one resend it gets only new ones.
  for (upstream_ = resent_ ? nullptr : origin.take_idle(attempted_at_);; upstream_ = nullptr) {
    if (!upstream_) {
      auto fresh = co_await origin.connect();
      if (!fresh) {
        // Our own lack of descriptors says nothing of the replica.
        const bool ours = fresh.error() == net::Fault::no_descriptors;
        co_return Miss{.fault = fresh.error(), .outcome = ours ? Outcome::cancelled : Outcome::unreachable};
      }
      upstream_ = std::move(*fresh);
    }
    if (client_left_) co_return Miss{.fault = net::Fault::interrupted, .outcome = Outcome::cancelled};
    const auto answered = co_await upstream_->exchange(head, body_.bytes.view(), head_deadline());
    if (answered) co_return std::nullopt;
    if (!upstream_->proved_stale()) co_return Miss{.fault = answered.error(), .outcome = Outcome::broken};
    resent_ = true;
  }
}

void Exchange::begin_reply() {
  const net::Head& reply = upstream_->reply().head();
  std::string fields;
  call_->append_fields(fields, reply);
  append_own_fields(fields, &reply);
  client_.begin_reply(reply.status, reply.reason, fields, relay_->length());
}

Relay::Timing Exchange::reply_timing() const {
  const bool bounded = prompt_.stream && limits().stream_timeout > Duration::zero();
  return {.first_token_by = first_byte_by_,
          .silence_max = limits().silence_timeout,
          .end_by = bounded ? started_at_ + limits().stream_timeout : never};
}

// The setting behind a time-out at this point.
std::string_view Exchange::expired_limit() const {
  if (Clock::now() >= reply_timing().end_by) return "stream_timeout";
  if (relay_ && relay_->progress() == Relay::Progress::flowing) return "silence_timeout";
  return prompt_.stream ? "stream_first_byte_timeout" : "plain_first_byte_timeout";
}

// False if the client cannot take this reply as it is.
bool Exchange::begin_relay() {
  call_->replied(upstream_->reply().head(), *lease_);
  relay_.emplace(upstream_->reply(), client_, *lease_, *call_);
  if (hides_usage_) relay_->hide_usage_event();
  if (tenant_ != nullptr && upstream_->reply().head().status >= 300) relay_->hide_salt(body_.bytes.view());
  if (call_->wraps_errors() && upstream_->reply().head().status >= 300) return false;
  if (client_.reply_began()) return relay_->carries_events();
  begin_reply();
  return true;
}

Time Exchange::hold_deadline() const {
  const bool may_yet_fail_over = upstream_->reply().head().status < 300 && !client_.reply_began();
  return may_yet_fail_over ? Clock::now() + limits().hold_timeout : Time();
}

void Exchange::record_reply(bool whole) {
  if (whole || client_.reply_began()) record_.status = upstream_->reply().head().status;
  record_.usage = relay_->seen().usage();
  if (const auto time = relay_->first_token_at()) record_.time_to_first_token = *time - started_at_;
}

// True if the reply failed before the client had a byte, and the lease has moved on.
net::Task<bool> Exchange::relay() {
  record_.phase = Phase::relay;
  if (!begin_relay()) {
    co_await fail_with_reply();
    co_return false;
  }

  Relay& relay = *relay_;
  Relay::Timing timing = reply_timing();
  timing.hold_until = hold_deadline();
  auto last_piece = co_await relay.run(timing, body_);
  if (!last_piece && last_piece.error().opening_error) {
    if (retry(*last_piece.error().opening_error)) co_return true;
    last_piece = co_await relay.run(timing, body_);
  }
  if (!last_piece && !client_.reply_began() && !client_left_) {
    co_return recover({.fault = last_piece.error().fault, .outcome = Outcome::broken});
  }
  unlink();
  body_ = {};
  record_reply(static_cast<bool>(last_piece));

  // SDKs close as soon as they have read [DONE], which may be before the reply's last chunk.
  const bool whole = last_piece || relay.seen().saw_end();
  if (whole) {
    outcome_ = relay.outcome();
    record_.end = End::complete;
    lease_->finish(outcome_, record_.usage);
    const auto rest = last_piece ? *last_piece : std::string_view();
    std::ignore = co_await client_.write_last(rest);
  } else if (client_left_ || last_piece.error().client_side) {
    outcome_ = Outcome::cancelled;
    record_.end = End::client;
  } else {
    const bool too_long = cut_off_ || Clock::now() >= timing.end_by;  // which says nothing of the replica
    const net::Fault fault = last_piece.error().fault;
    const std::string& replica = lease_->backend()->name;
    auto problem =
        fault == net::Fault::timed_out ? out_of_time(replica, expired_limit()) : broken_reply(replica, fault);
    if (cut_off_) problem = shutting_down();
    outcome_ = too_long ? Outcome::cancelled : Outcome::broken;
    record_.end = too_long ? End::gateway : End::replica;
    error_code_ = problem.code;
    lease_->finish(outcome_, record_.usage);
    co_await relay.break_off(problem);
  }
  co_return false;
}

net::Task<> Exchange::finish() {
  unlink();
  relay_.reset();
  client_.on_hangup(nullptr);
  body_ = {};
  if (request_id_.empty()) identify(std::nullopt);
  if (choice_) choice_->count();
  if (lease_) lease_->finish(outcome_, record_.usage);
  // A connection in the middle of a reply is closed, which is how an engine learns to stop.
  if (upstream_) worker_.origin(lease_->backend()).give_back(std::move(upstream_), Clock::now());
  const bool upload_aborted = record_.phase == Phase::read && record_.end == End::client;
  if (!error_code_.empty() && !upload_aborted) worker_.runtime().count_own_error(error_code_);
  if (problem_) co_await tell_problem();
  if (own_answer_) {
    std::string fields;
    append_own_fields(fields, nullptr);
    std::ignore = co_await client_.reply(record_.status, "application/json", *own_answer_, fields);
  }
  if (snapshot_->access_log && !logged_elsewhere_) log();
  if (auto* recorder = worker_.runtime().recorder()) recorder->add(started_at_, std::move(prompt_), record_);
}

net::Task<> Exchange::tell_problem() {
  if (client_.reply_began()) {
    record_.status = 200;
    const std::string event = call_->error_event(*problem_);
    std::ignore = co_await client_.write(event);
    co_return;
  }
  std::string fields;
  append_own_fields(fields, nullptr);
  const ErrorReply reply = call_->error_reply(*problem_, request_id_);
  record_.status = reply.status;
  fields += reply.fields;
  if (reply.status == 429 || reply.status == 503) {
    net::append_field(fields, "retry-after", std::to_string(problem_->retry_after_seconds));
  }
  std::ignore = co_await client_.reply(reply.status, "application/json", reply.body, fields);
}

void Exchange::client_left() {
  client_left_ = true;
  record_.end = End::client;
  if (upstream_) upstream_->interrupt();
  if (turn_) turn_->set();
}

void Exchange::cut_off() {
  for (Exchange* each = this; each != nullptr; each = each->inner_) {
    each->cut_off_ = true;
    if (each->turn_) each->turn_->set();
    if (each->upstream_) each->upstream_->interrupt();
  }
}

bool Exchange::fail(wire::Problem problem, End end) {
  record_.end = end;
  problem_ = std::make_unique<wire::Problem>(call_->explain(std::move(problem)));
  error_code_ = problem_->code;
  return false;
}

// The request's id is the one that the client will see: the replica's, else its own, else a new one.
void Exchange::identify(std::optional<std::string_view> from_replica) {
  const auto given = from_replica ? from_replica : client_.request().fields.find("x-request-id");
  if (given) request_id_ = *given;
  if (request_id_.empty()) request_id_ = worker_.new_request_id();
  if (lease_) lease_->identify(request_id_);
}

void Exchange::append_own_fields(std::string& lines, const net::Head* reply) {
  const std::string_view field = call_->request_id_field();
  const auto from_replica = reply == nullptr ? std::nullopt : reply->fields.find(field);
  if (reply != nullptr || request_id_.empty()) identify(from_replica);
  if (!snapshot_->settings->reply_headers) return;
  if (!from_replica) net::append_field(lines, field, request_id_);
  if (lease_ && !lease_->waiting()) append_routing_fields(lines, *lease_->backend(), lease_->grant());
  if (choice_) choice_->append_fields(lines);
}

void Exchange::log() {
  record_.request_id = request_id_;
  record_.method = client_.request().method;
  record_.path = client_.request().path();
  record_.model = prompt_.model;
  if (tenant_ != nullptr) record_.tenant = tenant_->name;
  record_.error = error_code_;
  record_.duration = Clock::now() - started_at_;
  if (lease_) record_.pool = lease_->pool().name();
  if (lease_ && !lease_->waiting()) {
    record_.replica = lease_->backend()->name;
    record_.reason = to_string(lease_->grant().reason);
    record_.expected_cached_tokens = lease_->grant().expected_cached_tokens;
  }
  snapshot_->access_log->write(record_);
}

}  // namespace warmroute::proxy
