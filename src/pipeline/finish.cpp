#include "pipeline/finish.hpp"

#include <tuple>

#include "apis/problems.hpp"
#include "base/plausible_usage.hpp"
#include "features/access/access.hpp"
#include "features/cors/cors.hpp"
#include "features/tracing/tracing.hpp"
#include "observe/event_log.hpp"

namespace warmroute::pipeline {
namespace {

Task<> tell_problem(Request& request) {
  features::hide_replicas_if_unverified(request);
  const wire::Problem& problem = *request.report.problem;
  if (request.client.reply_began()) {
    request.report.record.status = 200;
    const std::string event = request.call->dialect().error_event(problem);
    std::ignore = co_await request.client.write(event);
    co_return;
  }
  std::string fields = co_await features::cors_fields(request);
  features::append_own_fields(request, fields);
  const apis::ErrorReply reply = request.call->dialect().error_reply(problem, request.report.id);
  request.report.record.status = reply.status;
  fields += reply.fields + request.call->reply_fields();
  if (problem.forbids_retry) net::append_field(fields, "x-should-retry", "false");
  if (reply.status == 429 || reply.status == 503) {
    net::append_field(fields, "retry-after", std::to_string(problem.retry_after_seconds));
  }
  std::ignore = co_await request.client.reply(reply.status, "application/json", reply.body, fields);
}

Task<> tell_answer(Request& request) {
  std::string fields = co_await features::cors_fields(request);
  features::append_own_fields(request, fields);
  request.report.record.status = 200;
  std::ignore = co_await request.client.reply(200, "application/json", *request.report.own_answer, fields);
}

void keep_trouble(Request& request) {
  constexpr std::size_t text_bytes_max = 256;
  Report& report = request.report;
  runtime::Trouble trouble{
      .request_id = report.id.substr(0, observe::EventLog::request_id_bytes_max),
      .started_at = request.started_at,
      .ended_at = Clock::now(),
      .route = request.call->route().name,
      .model = request.prompt.model.substr(0, text_bytes_max),
      .pool = std::string(request.attempt.lease ? request.lease().pool().name : report.record.pool),
      .status = report.record.status,
      .error_code = report.error_code,
      .attempts = std::move(report.failed_attempts)};
  // The others may quote an engine, which may quote the prompt.
  if (report.problem && report.problem->replica_status == 0)
    trouble.error_message = report.problem->message.substr(
        0, std::min(report.problem->message.find(apis::engine_quote_start), text_bytes_max));
  if (request.attempt.backend() != nullptr && request.attempt.sent_at != Time()) {
    const unsigned status = report.problem ? report.problem->replica_status : report.record.status;
    trouble.attempts.push_back(
        {request.attempt.backend()->name, report.outcome, status, trouble.ended_at - request.attempt.sent_at});
  }
  request.worker.runtime().troubles().add(std::move(trouble));
}

void write_access_log(Request& request) {
  telemetry::RequestRecord& record = request.report.record;
  record.request_id = request.report.id;
  const std::string trace_id = features::trace_id(request);
  record.trace_id = trace_id;
  record.client = request.caller.address;
  record.method = request.client.request().method;
  record.path = request.client.request().path();
  record.model = request.prompt.model;
  if (request.caller.tenant != nullptr) record.tenant = request.caller.tenant->name;
  record.error = request.report.error_code;
  const auto& lease = request.attempt.lease;
  if (lease) record.pool = lease->pool().name;
  if (lease && !lease->waiting()) {
    record.replica = lease->backend()->name;
    record.reason = to_string(lease->grant().reason);
    record.expected_cached_tokens = lease->grant().expected_cached_tokens;
  }
  request.snapshot->access_log->write(record);
}

}  // namespace

Task<> finish(Request& request) {
  telemetry::RequestRecord& record = request.report.record;
  runtime::Runtime& runtime = request.worker.runtime();
  request.client.on_hangup(nullptr);
  request.body = {};
  if (request.report.id.empty()) request.identify();
  if (request.attempt.lease) request.lease().finish(request.report.outcome, record.usage);
  const bool upload_aborted = record.phase == telemetry::Phase::read && record.end == telemetry::End::client;
  if (!request.report.error_code.empty() && !upload_aborted) runtime.count_own_error(request.report.error_code);
  if (request.report.problem) co_await tell_problem(request);
  if (request.report.own_answer) co_await tell_answer(request);

  if (request.attempt.lease) request.lease().settle_accounts();
  const bool had_trouble =
      record.status >= 400 || !request.report.error_code.empty() || !request.report.failed_attempts.empty();
  if (had_trouble && !request.report.logged_elsewhere) keep_trouble(request);
  const bool logged = request.snapshot->access_log && !request.report.logged_elsewhere;
  auto* recorder = runtime.recorder();
  if (!logged && recorder == nullptr && !request.trace) co_return;
  record.duration = Clock::now() - request.started_at;
  record.usage = plausible(record.usage, usage_bounds(request.prompt), record.duration);
  features::end_trace(request);
  if (logged) write_access_log(request);
  if (recorder != nullptr) recorder->add(request.started_at, std::move(request.prompt), record);
}

}  // namespace warmroute::pipeline
