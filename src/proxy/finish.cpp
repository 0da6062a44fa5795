#include "proxy/finish.hpp"

#include <tuple>

#include "base/plausible_usage.hpp"
#include "proxy/disclosure.hpp"

namespace warmroute::proxy {
namespace {

net::Task<> tell_problem(Request& request) {
  hide_replica_from_stranger(request);
  const wire::Problem& problem = *request.problem;
  if (request.client.reply_began()) {
    request.record.status = 200;
    const std::string event = request.call->error_event(problem);
    std::ignore = co_await request.client.write(event);
    co_return;
  }
  std::string fields;
  request.append_own_fields(fields);
  const ErrorReply reply = request.call->error_reply(problem, request.id);
  request.record.status = reply.status;
  fields += reply.fields;
  if (problem.forbids_retry) net::append_field(fields, "x-should-retry", "false");
  if (reply.status == 429 || reply.status == 503) {
    net::append_field(fields, "retry-after", std::to_string(problem.retry_after_seconds));
  }
  std::ignore = co_await request.client.reply(reply.status, "application/json", reply.body, fields);
}

net::Task<> tell_answer(Request& request) {
  std::string fields;
  request.append_own_fields(fields);
  request.record.status = 200;
  std::ignore = co_await request.client.reply(200, "application/json", *request.own_answer, fields);
}

void write_access_log(Request& request) {
  telemetry::RequestRecord& record = request.record;
  record.request_id = request.id;
  record.method = request.client.request().method;
  record.path = request.client.request().path();
  record.model = request.prompt.model;
  if (request.tenant != nullptr) record.tenant = request.tenant->name;
  record.error = request.error_code;
  const auto& lease = request.lease;
  if (lease) record.pool = lease->pool().name();
  if (lease && !lease->waiting()) {
    record.replica = lease->backend()->name;
    record.reason = to_string(lease->grant().reason);
    record.expected_cached_tokens = lease->grant().expected_cached_tokens;
  }
  request.snapshot->access_log->write(record);
}

}  // namespace

net::Task<> finish(Request& request) {
  telemetry::RequestRecord& record = request.record;
  runtime::Runtime& runtime = request.worker.runtime();
  request.client.on_hangup(nullptr);
  request.body = {};
  if (request.id.empty()) request.identify();
  if (request.lease) request.lease->finish(request.outcome, record.usage);
  const bool upload_aborted = record.phase == telemetry::Phase::read && record.end == telemetry::End::client;
  if (!request.error_code.empty() && !upload_aborted) runtime.count_own_error(request.error_code);
  if (request.problem) co_await tell_problem(request);
  if (request.own_answer) co_await tell_answer(request);

  const bool logged = request.snapshot->access_log && !request.logged_elsewhere;
  auto* recorder = runtime.recorder();
  if (!logged && recorder == nullptr) co_return;
  record.duration = Clock::now() - request.started_at;
  record.usage = plausible(record.usage, usage_bounds(request.prompt), record.duration);
  if (logged) write_access_log(request);
  if (recorder != nullptr) recorder->add(request.started_at, std::move(request.prompt), record);
}

}  // namespace warmroute::proxy
