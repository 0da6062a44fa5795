#include "proxy/exchange.hpp"

#include "proxy/fields.hpp"
#include "proxy/model_routes.hpp"
#include "proxy/problems.hpp"
#include "proxy/relay.hpp"

namespace warmroute::proxy {
namespace {

using core::Outcome;
using telemetry::End;
using telemetry::Phase;

static_assert(net::Buffer::padding_bytes >= prompt::padding_bytes);

constexpr Duration stream_first_byte_timeout = 10min;
constexpr Duration plain_first_byte_timeout = 60min;
constexpr Duration silence_timeout = 5min;

// Without a readable prompt a body's size says little of the work: JSON is likely to be text, and the rest a file.
std::uint32_t charged_bytes_max(std::string_view body) {
  const auto start = body.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && body[start] == '{' ? 64U << 10U : 1U << 10U;
}

std::string_view route_name(prompt::Api api) {
  switch (api) {
    case prompt::Api::chat: return "chat";
    case prompt::Api::completions: return "completions";
    case prompt::Api::other: break;
  }
  return "other";
}

Outcome outcome_of(unsigned status) {
  if (status == 429 || status == 503) return Outcome::busy;
  if (status >= 500) return Outcome::errored;
  return status >= 400 ? Outcome::rejected : Outcome::served;
}

// Returns the splice that undoes it.
prompt::Splice apply_splice(const prompt::Splice& splice, net::Buffer& body) {
  prompt::Splice undo{.offset = splice.offset,
                      .replaced_bytes = splice.text.size(),
                      .text = std::string(body.view().substr(splice.offset, splice.replaced_bytes))};
  const std::string rest(body.view().substr(splice.offset + splice.replaced_bytes));
  body.truncate(splice.offset);
  body.append(splice.text);
  body.append(rest);
  return undo;
}

}  // namespace

net::Task<> Exchange::run() {
  const bool whole = co_await read();
  if (!client_.request_began()) co_return;
  if (whole && !answer_locally()) {
    fingerprint();
    if (admit()) {
      const bool answered = co_await connect();
      if (answered) co_await relay();
    }
  }
  co_await finish();
}

net::Task<bool> Exchange::read() {
  auto body = co_await client_.read_request(worker_.server_limits());
  started_at_ = Clock::now();
  snapshot_ = worker_.snapshot();
  if (!body) {
    const End end = body.error() == net::Fault::closed ? End::client : End::gateway;
    co_return fail(unreadable_request(body.error(), worker_.server_limits()), end);
  }
  body_ = std::move(*body);
  if (!client_.request().target.starts_with('/')) co_return fail(bad_target(), End::gateway);
  co_return true;
}

bool Exchange::answer_locally() {
  auto answer = answer_about_models(client_.request(), snapshot_->directory);
  if (!answer) return false;
  if (*answer) {
    record_.status = 200;
    own_reply_ = std::move(**answer);
  } else {
    fail(answer->error(), End::gateway);
  }
  return true;
}

void Exchange::fingerprint() {
  record_.phase = Phase::fingerprint;
  if (client_.request().method == "POST") api_ = prompt::api_for_path(client_.request().path());
  read_prompt();
  if (api_ != prompt::Api::other && prompt_.blocks.empty()) worker_.runtime().count_unreadable();
}

void Exchange::read_prompt() {
  const auto body = body_.bytes.view();
  prompt_ = worker_.reader().read(api_, body, session_of(client_.request(), snapshot_->settings->session_header));
  prompt_.body_bytes = static_cast<std::uint32_t>(body.size());
  if (prompt_.blocks.empty()) prompt_.size_bytes = std::min(prompt_.size_bytes, charged_bytes_max(body));
}

bool Exchange::admit() {
  record_.phase = Phase::admit;
  const runtime::Directory& directory = snapshot_->directory;
  const bool needs_no_model = prompt_.model.empty() && prompt_.blocks.empty();
  runtime::Pool* pool = needs_no_model ? directory.any_pool() : directory.pool_for(prompt_.model);
  if (pool == nullptr) return fail(unknown_model(prompt_.model, directory), End::gateway);
  const auto refusal = admit_to(*pool);
  return !refusal || fail(refused(*refusal, pool->name()), End::gateway);
}

std::optional<core::Refusal> Exchange::admit_to(runtime::Pool& pool) {
  if (pool.policy().kind == PolicyKind::prefix_hash && api_ != prompt::Api::other) {
    prompt_.head_hash = worker_.reader().head_hash(api_, body_.bytes.view(), pool.policy().prefix_length);
  }
  auto lease = pool.admit(prompt_, route_name(api_));
  if (!lease) return lease.error();
  lease_.emplace(std::move(*lease));
  if (pool.asks_for_usage() && prompt_.stream && !prompt_.blocks.empty()) ask_for_usage();
  if (worker_.runtime().recorder() == nullptr) prompt_.blocks = std::vector<Block>();  // the index has them now
  return std::nullopt;
}

void Exchange::ask_for_usage() {
  const auto splice = prompt::splice_to_ask_for_usage(body_.bytes.view());
  if (splice) unask_for_usage_ = apply_splice(*splice, body_.bytes);
}

net::Task<bool> Exchange::connect() {
  record_.phase = Phase::connect;
  first_byte_by_ = started_at_ + (prompt_.stream ? stream_first_byte_timeout : plain_first_byte_timeout);
  client_.on_hangup([this] { client_left(); });
  for (;;) {
    const auto miss = co_await attempt();
    if (!miss) co_return true;
    if (client_left_) co_return false;
    if (miss->outcome != Outcome::cancelled && Clock::now() < first_byte_by_) {
      if (lease_->retry(miss->outcome)) continue;
      if (miss->outcome == Outcome::unreachable && move_to_next_pool()) continue;
    }
    outcome_ = miss->outcome;
    const auto describe = outcome_ == Outcome::broken ? no_reply : no_connection;
    co_return fail(describe(lease_->backend()->name, miss->fault), End::replica);
  }
}

bool Exchange::move_to_next_pool() {
  lease_->finish(Outcome::unreachable, {});
  unreachable_pools_.push_back(&lease_->pool());
  runtime::Pool* pool = snapshot_->directory.pool_for(prompt_.model, unreachable_pools_);
  if (pool == nullptr) return false;
  if (const auto undo = std::exchange(unask_for_usage_, std::nullopt)) apply_splice(*undo, body_.bytes);
  read_prompt();  // its blocks went to the last pool's index
  return !admit_to(*pool).has_value();
}

net::Task<std::optional<Exchange::Miss>> Exchange::attempt() {
  ++record_.attempts;
  net::Origin& origin = worker_.origin(lease_->backend());
  const auto head =
      upstream_head(client_.request(), body_.bytes.size(), origin, *lease_->backend(), unask_for_usage_.has_value());
  for (upstream_ = origin.take_idle(Clock::now());; upstream_ = nullptr) {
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
    const auto answered = co_await upstream_->exchange(head, body_.bytes.view(), first_byte_by_);
    if (answered) co_return std::nullopt;
    if (!upstream_->proved_stale()) co_return Miss{.fault = answered.error(), .outcome = Outcome::broken};
  }
}

net::Task<> Exchange::relay() {
  record_.phase = Phase::relay;
  body_ = {};  // there is no retry from here on
  const net::Head& reply = upstream_->reply().head();
  Relay relay(upstream_->reply(), client_, *lease_, api_ != prompt::Api::other);
  if (unask_for_usage_) relay.hide_usage_event();
  {
    std::string fields;
    append_reply_fields(fields, reply);
    append_own_fields(fields, &reply);
    client_.begin_reply(reply.status, reply.reason, fields, relay.length());
  }
  record_.status = reply.status;

  const Relay::Timing timing{.first_token_by = first_byte_by_, .silence_max = silence_timeout};
  const auto last_piece = co_await relay.run(timing);
  record_.usage = relay.seen().usage();
  if (const auto time = relay.first_token_at()) record_.time_to_first_token = *time - started_at_;

  // SDKs close as soon as they have read [DONE], which may be before the reply's last chunk.
  const bool whole = last_piece || relay.seen().saw_end();
  if (whole) {
    outcome_ = relay.seen().saw_error() ? Outcome::errored : outcome_of(reply.status);
    record_.end = End::complete;
    lease_->finish(outcome_, record_.usage);
    const auto rest = last_piece ? *last_piece : std::string_view();
    std::ignore = co_await client_.write_last(rest);
  } else if (client_left_ || last_piece.error().client_side) {
    outcome_ = Outcome::cancelled;
    record_.end = End::client;
  } else {
    const auto problem = broken_reply(lease_->backend()->name, last_piece.error().fault);
    outcome_ = Outcome::broken;
    record_.end = End::replica;
    error_code_ = problem.code;
    lease_->finish(outcome_, record_.usage);
    co_await relay.break_off(problem);
  }
}

net::Task<> Exchange::finish() {
  client_.on_hangup(nullptr);
  body_ = {};
  if (lease_) lease_->finish(outcome_, record_.usage);
  // A connection in the middle of a reply is closed, which is how an engine learns to stop.
  if (upstream_) worker_.origin(lease_->backend()).give_back(std::move(upstream_), Clock::now());
  const bool upload_aborted = record_.phase == Phase::read && record_.end == End::client;
  if (!error_code_.empty() && !upload_aborted) worker_.runtime().count_own_error(error_code_);
  if (own_reply_) {
    std::string fields;
    append_own_fields(fields, nullptr);
    if (record_.status == 429 || record_.status == 503) net::append_field(fields, "retry-after", "1");
    std::ignore = co_await client_.reply(record_.status, "application/json", *own_reply_, fields);
  }
  if (snapshot_->access_log) log();
  if (auto* recorder = worker_.runtime().recorder()) recorder->add(started_at_, std::move(prompt_), record_);
}

void Exchange::client_left() {
  client_left_ = true;
  record_.end = End::client;
  if (upstream_) upstream_->interrupt();
}

bool Exchange::fail(wire::Problem problem, End end) {
  own_reply_ = wire::openai_error_body(problem);
  record_.status = problem.status;
  record_.end = end;
  error_code_ = std::move(problem.code);
  return false;
}

// The request's id is the one that the client will see: the replica's, else its own, else a new one.
void Exchange::append_own_fields(std::string& lines, const net::Head* reply) {
  const auto from_replica = reply == nullptr ? std::nullopt : reply->fields.find(request_id_field);
  const auto given = from_replica ? from_replica : client_.request().fields.find(request_id_field);
  request_id_ = given ? std::string(*given) : worker_.new_request_id();
  if (!snapshot_->settings->reply_headers) return;
  if (!from_replica) net::append_field(lines, request_id_field, request_id_);
  if (lease_) append_routing_fields(lines, *lease_->backend(), lease_->grant());
}

void Exchange::log() {
  if (request_id_.empty())
    request_id_ = client_.request().fields.find(request_id_field).value_or(worker_.new_request_id());
  record_.request_id = request_id_;
  record_.method = client_.request().method;
  record_.path = client_.request().path();
  record_.model = prompt_.model;
  record_.error = error_code_;
  record_.duration = Clock::now() - started_at_;
  if (lease_) {
    record_.pool = lease_->pool().name();
    record_.replica = lease_->backend()->name;
    record_.reason = to_string(lease_->grant().reason);
    record_.expected_cached_tokens = lease_->grant().expected_cached_tokens;
  }
  snapshot_->access_log->write(record_);
}

}  // namespace warmroute::proxy
