#include "proxy/exchange.hpp"

#include "proxy/body_coding.hpp"
#include "proxy/cascade/cascade.hpp"
#include "proxy/control_paths.hpp"
#include "proxy/finish.hpp"
#include "proxy/intake.hpp"
#include "proxy/pool_keys.hpp"
#include "proxy/repeats/follower.hpp"
#include "proxy/routers/model_choice.hpp"
#include "proxy/stale_lists.hpp"
#include "proxy/tenants/steps.hpp"

namespace warmroute::proxy {

net::Task<> Exchange::run(net::ServerConnection& connection, Clients::Entry& entry) {
  const auto head = co_await connection.read_head(request_.worker.server_limits());
  if (!connection.request_began()) co_return;
  if (!screen_head(request_, head, connection, entry)) {
    if (head) connection.forgo_body();
    co_await finish(request_);
    co_await connection.skip_body();
    co_return;
  }
  auto body = co_await connection.read_body(holder_of_body(request_, entry));
  bool for_engine = take_body(request_, body, entry) && !answer_locally();
  if (for_engine && has_coded_body(request_)) for_engine = co_await decode_body(request_);
  for_engine = for_engine && screen_for_tenant(request_);
  if (for_engine) fingerprint();
  // Not at each admission, or a cascade's first call would spend the room that its second needs.
  if (for_engine && may_use_all_models(request_) && within_cap(request_)) {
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

bool Exchange::answer_locally() {
  auto answer = request_.call->answer();
  if (!answer) answer = refuse_control_path(request_.call->request(), request_.settings().allow_paths);
  if (!answer) {
    request_.is_delivered_once = !request_.settings().allow_paths.empty() && !is_known_route(request_.call->request());
    return false;
  }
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
  if (pool == nullptr) {
    const bool found = co_await look_for_model(request_);
    if (found) pool = admission_.choose_pool();
  }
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
