#include "apis/fields.hpp"
#include "features/access/access.hpp"
#include "features/cors/cors.hpp"

namespace warmroute::features {
namespace {

// Only a success shows that a replica has accepted a key which the gateway did not check.
bool is_unverified(const Request& request, unsigned replica_status) {
  const pool::Backend* backend = request.attempt.backend();
  if (backend == nullptr || replica_status / 100 == 2) return false;
  // llama.cpp shows probes its models without a key, so its refusals are all that we learn from.
  if (replica_status == 401 || replica_status == 403) backend->has_refused_client.set(true);
  return (backend->wants_key || backend->has_refused_client) && !is_vouched_for(request);
}

void remove_name(std::string& message, const std::string& name) {
  for (const char after : {' ', ':'}) {
    const auto at = message.find(' ' + name + after);
    if (at != std::string::npos) message.replace(at + 1, name.size(), "(unnamed)");
  }
}

}  // namespace

void append_own_fields(Request& request, std::string& lines, const net::Head* reply) {
  const Report& report = request.report;
  const std::string_view field = request.call->dialect().request_id_field;
  const auto from_replica = reply == nullptr ? std::nullopt : reply->fields.find(field);
  if (reply != nullptr || report.id.empty()) request.identify(from_replica);
  if (!request.settings().reply_headers) return;
  if (!from_replica) net::append_field(lines, field, report.id);
  if (reply != nullptr && reply->fields.find("access-control-allow-origin") &&
      request.client.request().fields.find("origin"))
    expose_own_fields(lines);
  const unsigned wrapped_status = report.problem ? report.problem->replica_status : 0;
  if (is_unverified(request, reply != nullptr ? reply->status : wrapped_status)) return;
  const Attempt& attempt = request.attempt;
  if (const auto* backend = attempt.backend()) {
    core::Grant grant = request.lease().grant();
    if (attempt.prefiller) grant.expected_cached_tokens = attempt.prefill_cached_tokens;
    apis::append_routing_fields(lines, *backend, grant);
    if (attempt.prefiller) net::append_field(lines, "x-warmroute-prefill-replica", attempt.prefiller->name);
  }
  lines += report.labels;
}

void hide_replicas_if_unverified(Request& request) {
  wire::Problem& problem = *request.report.problem;
  if (!is_unverified(request, problem.replica_status)) return;
  for (const auto& backend : request.lease().pool().members.backends()) remove_name(problem.message, backend->name);
  remove_name(problem.message, request.attempt.backend()->name);  // it may have left its pool
}

std::string without_own_fields(std::string_view lines) {
  constexpr std::string_view prefix = "x-warmroute-";
  return apis::lines_without(
      lines, [&](std::string_view name) { return net::equals_ignoring_case(name.substr(0, prefix.size()), prefix); });
}

}  // namespace warmroute::features
