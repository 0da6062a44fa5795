#include "proxy/intake.hpp"

#include "proxy/credentials.hpp"
#include "proxy/pool_keys.hpp"
#include "proxy/problems.hpp"

namespace warmroute::proxy {
namespace {

bool refuse_unread(Request& request, net::Fault fault) {
  const auto end = fault == net::Fault::closed ? telemetry::End::client : telemetry::End::gateway;
  return request.fail(unreadable_request(fault, request.worker.server_limits()), end);
}

// Now that its sender is known.
bool charge_body_to(Hash holder, Request& request) {
  request.body.claim = net::ByteBudget::Claim(request.worker.server_limits().body.budget, holder);
  return request.body.claim.grow_to(request.bytes().size()) || refuse_unread(request, net::Fault::no_memory_for_body);
}

}  // namespace

bool check_caller(Request& request, std::optional<std::string_view> body) {
  request.snapshot = request.worker.snapshot();
  const auto tenant = authenticate(request.client.request(), body, request.settings());
  request.tenant = tenant ? *tenant : nullptr;
  request.make_call();
  return tenant ? has_open_pool(request) : request.fail(tenant.error());
}

bool confirm_caller(Request& request) {
  const bool is_settled =
      request.snapshot == request.worker.snapshot() && !signs_body(request.client.request(), request.settings());
  return is_settled || check_caller(request, request.bytes());
}

bool screen_head(Request& request, const net::Status& head, net::ServerConnection& connection, Clients::Entry& entry) {
  request.started_at = Clock::now();
  entry.set_holder(connection.source());
  if (!head || !connection.request().target.starts_with('/')) {
    request.snapshot = request.worker.snapshot();
    request.make_call();
    return head ? request.fail(bad_target()) : refuse_unread(request, head.error());
  }
  if (!check_caller(request)) return false;
  if (request.tenant != nullptr) entry.set_holder(request.tenant->id());
  return true;
}

Hash holder_of_body(const Request& request, const Clients::Entry& entry) {
  return is_unproven(request.client.request(), request.settings()) ? hash_bytes("unproven signatures") : entry.holder();
}

bool take_body(Request& request, Result<net::Body, net::Fault>& body, Clients::Entry& entry) {
  request.started_at = Clock::now();
  if (!body) return refuse_unread(request, body.error());
  request.body = std::move(*body);
  if (!confirm_caller(request)) return false;
  if (request.tenant != nullptr) entry.set_holder(request.tenant->id());
  const bool was_unproven = is_unproven(request.client.request(), request.settings());
  if (was_unproven && !charge_body_to(entry.holder(), request)) return false;
  return entry.take_seat() || request.fail(no_seat());
}

}  // namespace warmroute::proxy
