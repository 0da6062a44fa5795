#include "proxy/exchange.hpp"

#include "proxy/cascade/cascade.hpp"
#include "proxy/control_paths.hpp"
#include "proxy/credentials.hpp"
#include "proxy/finish.hpp"
#include "proxy/problems.hpp"
#include "proxy/repeats/follower.hpp"
#include "proxy/routers/model_choice.hpp"
#include "proxy/tenants/steps.hpp"

namespace warmroute::proxy {

net::Task<> Exchange::run(net::ServerConnection& connection) {
  auto body = co_await connection.read_request(request_.worker.server_limits());
  if (!connection.request_began()) co_return;
  const bool for_engine = read(body) && !answer_locally() && screen_for_tenant(request_);
  if (for_engine) fingerprint();
  // Not at each admission, or a cascade's first call would spend the room that its second needs.
  if (for_engine && within_cap(request_)) {
    if (names_cascade(request_)) {
      co_await ask_cascade(request_);
    } else if (names_router(request_)) {
      co_await ask_router();
    } else {
      co_await ask_model();
    }
  }
  co_await finish(request_);
}

bool Exchange::read(Result<net::Body, net::Fault>& body) {
  request_.started_at = Clock::now();
  request_.snapshot = request_.worker.snapshot();
  if (!body) {
    request_.make_call();
    const auto end = body.error() == net::Fault::closed ? telemetry::End::client : telemetry::End::gateway;
    return request_.fail(unreadable_request(body.error(), request_.worker.server_limits()), end);
  }
  request_.body = std::move(*body);
  const net::Head& head = request_.client.request();
  const auto tenant = authenticate(head, request_.bytes(), request_.settings());
  if (tenant) request_.tenant = *tenant;
  request_.make_call();
  if (!head.target.starts_with('/')) return request_.fail(bad_target());
  return tenant || request_.fail(tenant.error());
}

bool Exchange::answer_locally() {
  auto answer = request_.call->answer();
  if (!answer) answer = refuse_control_path(request_.call->request(), request_.settings().allow_paths);
  if (!answer) return false;
  if (*answer) {
    request_.own_answer = std::move(**answer);
  } else {
    request_.fail(answer->error());
  }
  return true;
}

void Exchange::fingerprint() {
  request_.record.phase = telemetry::Phase::fingerprint;
  request_.read_prompt();
  const bool unreadable = request_.call->route().generates() && request_.prompt.blocks.empty();
  if (unreadable) request_.worker.runtime().count_unreadable();
}

net::Task<> Exchange::ask_model() {
  runtime::Pool* pool = admission_.choose_pool();
  if (pool == nullptr) co_return;
  if (const auto follower = Follower::join(request_, *pool)) {
    co_await follower->follow();
  } else if (admission_.admit(*pool)) {
    co_await forward();
  }
}

net::Task<> Exchange::ask_router() {
  ModelChoice choice(request_, admission_);
  const bool admitted = co_await choice.admit();
  if (!admitted) co_return;
  co_await forward();
  choice.count();
}

net::Task<> Exchange::forward() {
  forwarder_.begin();
  for (bool again = true; again;) {
    again = co_await forwarder_.connect();
    if (again) again = co_await forwarder_.relay();
  }
  forwarder_.end();
}

net::Task<> Exchange::run_derived() {
  fingerprint();
  co_await ask_model();
  co_await finish(request_);
}

net::Task<> Exchange::run_derived_in(runtime::Pool& pool) {
  request_.read_prompt();
  if (admission_.admit(pool)) co_await forward();
  co_await finish(request_);
}

}  // namespace warmroute::proxy
