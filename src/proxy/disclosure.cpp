#include "proxy/disclosure.hpp"

#include "proxy/pool_keys.hpp"

namespace warmroute::proxy {
namespace {

const runtime::Backend* replica_of(const Request& request) {
  return request.lease && !request.lease->waiting() ? request.lease->backend().get() : nullptr;
}

// Only a success shows that a replica has accepted a key which the gateway did not check.
bool may_be_stranger(const Request& request, unsigned replica_status) {
  const runtime::Backend* backend = replica_of(request);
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

bool may_tell_routing(const Request& request, const net::Head* reply) {
  if (reply != nullptr) return !may_be_stranger(request, reply->status);
  return !may_be_stranger(request, request.problem ? request.problem->replica_status : 0);
}

void hide_replica_from_stranger(Request& request) {
  if (!may_be_stranger(request, request.problem->replica_status)) return;
  std::string& message = request.problem->message;
  for (const auto& backend : request.lease->pool().backends()) remove_name(message, backend->name);
  remove_name(message, replica_of(request)->name);  // it may have left its pool
}

std::string without_own_fields(std::string_view lines) {
  constexpr std::string_view prefix = "x-warmroute-";
  std::string rest;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find(net::line_end) + net::line_end.size());
    if (!net::equals_ignoring_case(line.substr(0, prefix.size()), prefix)) rest += line;
    lines.remove_prefix(line.size());
  }
  return rest;
}

void DiscreetConnection::begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                                     std::optional<std::uint64_t> length) {
  if (may_refuse_credentials(status)) {
    ServerConnection::begin_reply(status, reason, without_own_fields(fields), length);
  } else {
    ServerConnection::begin_reply(status, reason, fields, length);
  }
}

}  // namespace warmroute::proxy
