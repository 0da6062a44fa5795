#include "pipeline/intake.hpp"

#include "apis/credentials.hpp"
#include "apis/problems.hpp"
#include "features/access/access.hpp"

namespace warmroute::pipeline {
namespace {

bool admit_caller(Request& request, const Result<const config::Tenant*, wire::Problem>& tenant) {
  const config::Settings& settings = request.settings();
  request.caller.tenant = tenant ? *tenant : nullptr;
  // Where the settings ask for a key, a request without one has failed.
  request.caller.authenticated = !settings.tenants.empty() || !settings.access_keys.empty() ||
                                 (!settings.tls.ca_file.empty() && !request.client.certificate_digest().empty());
  request.make_call();
  features::close_locked_pools(request);
  return tenant ? features::has_open_pool(request) : request.fail(tenant.error());
}

// A signature covers the body, and a reload may have overtaken it.
Task<bool> confirm_caller(Request& request, std::string_view body) {
  const auto latest = request.worker.snapshot();
  const auto check = [&] { return apis::authenticate(request.client.request(), body, *latest->settings); };
  const auto tenant = co_await net::Aside(check, body.size() > large_body_bytes);
  const auto earlier = std::exchange(request.snapshot, latest);  // the old call refers to it
  co_return admit_caller(request, tenant);
}

}  // namespace

bool refuse_unread(Request& request, net::Fault fault) {
  if (request.waits.client_left) return false;
  if (request.waits.is_cut_off && fault == net::Fault::interrupted) return request.fail(apis::shutting_down());
  const auto end = fault == net::Fault::closed ? telemetry::End::client : telemetry::End::gateway;
  return request.fail(apis::unreadable_request(fault, request.worker.server_limits()), end);
}

// Without the body, a signature is checked as far as it can be.
bool screen_head(Request& request) {
  const net::Head& head = request.client.request();
  if (head.target.starts_with('/'))
    return admit_caller(request, apis::authenticate(head, std::nullopt, request.settings()));
  request.make_call();
  return request.fail(apis::bad_target());
}

Task<bool> take_body(Request& request, Front& front) {
  const net::Head& head = request.client.request();
  const Hash holder = front.count_against(request.caller.tenant);
  // All that may yet prove forged share one holder, from however many addresses they come.
  const Hash uploader = apis::is_unproven(head, request.settings()) ? hash_bytes("unproven signatures") : holder;
  auto body = co_await front.read_body(uploader);
  request.started_at = Clock::now();
  if (!body) co_return refuse_unread(request, body.error());

  if (request.snapshot != request.worker.snapshot() || apis::signs_body(head, request.settings())) {
    const bool is_confirmed = co_await confirm_caller(request, body->bytes.view());
    if (!is_confirmed) co_return false;
    const Hash sender = front.count_against(request.caller.tenant);
    if (sender != uploader) {
      body->claim = net::ByteBudget::Claim(&request.worker.runtime().body_budget(), sender);
      if (!body->claim.grow_to(body->bytes.size())) co_return refuse_unread(request, net::Fault::no_memory_for_body);
    }
  }
  if (!front.take_slot()) co_return request.fail(apis::too_many_requests());
  request.body = Body(std::move(*body));
  co_return true;
}

}  // namespace warmroute::pipeline
