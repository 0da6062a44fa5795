// How a Pick begins and ends, and how it talks to Envoy.

#include "extproc/pick.hpp"

#include <fmt/format.h>

#include "proxy/apis/apis.hpp"
#include "proxy/fields.hpp"

namespace warmroute::extproc {
namespace {

constexpr std::size_t chunk_bytes_max = 62'000;  // some proxies take no message over 64 KB

}  // namespace

Pick::Pick(Worker& worker, Channel& channel)
    : worker_(worker),
      channel_(channel),
      snapshot_(worker.runtime.snapshot()),
      body_{.claim = net::ByteBudget::Claim(&worker.runtime.body_budget())} {
  make_call();
}

net::Task<> Pick::run() {
  bool going = co_await read_head();
  if (going && has_body_) going = co_await read_body();
  started_at_ = Clock::now();
  going = going && screen();
  if (going) fingerprint();
  going = going && admit();
  if (going) going = co_await find_destination();
  if (going) going = co_await send_request();
  if (going) going = co_await read_reply_head();
  if (going) co_await relay();
  co_await finish();
}

void Pick::make_call() {
  call_ = proxy::call_for({.request = request_, .snapshot = *snapshot_, .runtime = worker_.runtime, .tenant = tenant_});
}

// A message that cannot be parsed comes back with no part, and so is out of order wherever it arrives.
net::Task<Pick::Received> Pick::receive(Time deadline) {
  const auto bytes = co_await channel_.read(deadline);
  if (!bytes) co_return bytes.error();
  pb::FromEnvoy message;
  if (!message.ParseFromString(*bytes)) message.Clear();
  co_return message;
}

net::Task<bool> Pick::send(std::string message) {
  const auto sent = co_await channel_.write(std::move(message), Clock::now() + limits().silence_timeout);
  co_return static_cast<bool>(sent);
}

net::Task<bool> Pick::send_body(Side side, std::string_view data, bool last) {
  for (bool more = last || !data.empty(); more;) {
    const auto piece = data.substr(0, chunk_bytes_max);
    data.remove_prefix(piece.size());
    more = !data.empty();
    const bool sent = co_await send(pass_chunk(side, piece, last && !more));
    if (!sent) co_return false;
  }
  co_return true;
}

bool Pick::fail(wire::Problem problem, telemetry::End end) {
  record_.end = end;
  problem_ = call_->explain(std::move(problem));
  error_code_ = problem_->code;
  return false;
}

bool Pick::envoy_left() {
  record_.end = telemetry::End::client;
  return false;
}

bool Pick::out_of_order(std::string_view expected) {
  channel_.set_status({RpcStatus::Code::invalid_argument,
                       fmt::format("expected {}; the picker needs headers and trailers in mode SEND, and bodies in "
                                   "FULL_DUPLEX_STREAMED",
                                   expected)});
  record_.end = telemetry::End::gateway;
  error_code_ = "unexpected_message";
  return false;
}

void Pick::end_lease() {
  if (tap_) record_.usage = tap_->seen().usage();
  if (lease_) lease_->finish(outcome_, record_.usage);
}

net::Task<> Pick::finish() {
  body_ = {};
  std::string message = last_words();
  end_lease();
  if (!error_code_.empty()) worker_.runtime.count_own_error(error_code_);
  if (!message.empty()) {
    const bool sent = co_await send(std::move(message));
    if (sent) channel_.set_status({});
  }
  if (snapshot_->access_log) log();
  if (auto* recorder = worker_.runtime.recorder()) recorder->add(started_at_, std::move(prompt_), record_);
}

// The gateway's own reply, if the request gets one.
std::string Pick::last_words() {
  std::string fields;
  if (record_.status == 0) append_own_fields(fields);
  if (own_answer_) {
    record_.status = 200;
    return immediate_reply(record_.status, fields, *own_answer_, "warmroute_answer");
  }
  if (!problem_) return "";
  const auto error = call_->error_reply(*problem_, request_id_);
  record_.status = error.status;
  if (error.status == 429 || error.status == 503) {
    net::append_field(fields, "retry-after", std::to_string(problem_->retry_after_seconds));
  }
  return immediate_reply(error.status, fields + error.fields, error.body, "warmroute_" + error_code_);
}

// The request's id is the one that the client will see: the replica's, else its own or Envoy's, else a new one.
void Pick::append_own_fields(std::string& lines) {
  const std::string_view field = call_->request_id_field();
  const auto from_replica = problem_ ? std::nullopt : reply_.fields.find(field);
  request_id_ = from_replica.value_or(request_.fields.find("x-request-id").value_or(""));
  if (request_id_.empty()) request_id_ = fmt::format("wr-{:016x}", worker_.random.next());
  if (lease_) lease_->identify(request_id_);
  if (!settings().reply_headers) return;
  if (!from_replica) net::append_field(lines, field, request_id_);
  if (lease_ && !lease_->waiting()) proxy::append_routing_fields(lines, *lease_->backend(), lease_->grant());
}

void Pick::log() {
  record_.request_id = request_id_;
  record_.method = request_.method;
  record_.path = request_.path();
  record_.error = error_code_;
  record_.model = prompt_.model;
  record_.duration = Clock::now() - started_at_;
  if (tenant_ != nullptr) record_.tenant = tenant_->name;
  if (pool_ != nullptr) record_.pool = pool_->name();
  if (lease_ && !lease_->waiting()) {
    const core::Grant& grant = lease_->grant();
    record_.replica = replica_name();
    record_.reason = to_string(grant.reason);
    record_.expected_cached_tokens = grant.expected_cached_tokens;
  }
  snapshot_->access_log->write(record_);
}

}  // namespace warmroute::extproc
