#include "request/request.hpp"

#include "apis/apis.hpp"

namespace warmroute {

Request::Request(const Request& outer, net::Replier& its_client, Body its_body)
    : worker(outer.worker),
      client(its_client),
      snapshot(outer.snapshot),
      caller(outer.caller),
      started_at(outer.started_at),
      body(std::move(its_body)),
      identity(outer.identity),
      trace(outer.trace),
      is_derived(true) {
  make_call();
}

void Request::make_call() {
  call = apis::call_for(
      {.request = client.request(), .snapshot = *snapshot, .runtime = worker.runtime(), .caller = caller});
}

bool Request::fail(wire::Problem why, telemetry::End end) {
  report.record.end = end;
  report.problem = std::make_unique<wire::Problem>(call->explain(std::move(why)));
  report.error_code = report.problem->code;
  return false;
}

void Request::identify(std::optional<std::string_view> from_replica) {
  const auto given = from_replica ? from_replica : client.request().fields.find("x-request-id");
  if (given) report.id = *given;
  if (report.id.empty()) report.id = worker.new_request_id();
  if (attempt.lease) lease().identify(report.id);
}

Task<bool> Request::set_members(std::vector<prompt::Member> members) {
  const auto edit = [&] {
    prompt::EditedBody edited(body.bytes(), attempt.edits);
    return edited.set_members(members) ? std::optional(std::move(edited).splices()) : std::nullopt;
  };
  auto edits = co_await body.read(edit);
  if (edits) attempt.edits = std::move(*edits);
  co_return edits.has_value();
}

void Request::watch_client() {
  client.on_hangup([this] { note_client_left(); });
}

void Request::note_client_left() {
  waits.client_left = true;
  report.record.end = telemetry::End::client;
  waits.end();
}

void Request::cut_off() {
  waits.is_cut_off = true;
  waits.end();
}

}  // namespace warmroute
