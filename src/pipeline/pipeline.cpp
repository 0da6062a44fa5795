// A request from top to bottom. A step that gives false has settled the outcome, and every outcome passes through
// finish, once.

#include "pipeline/pipeline.hpp"

#include "apis/client_address.hpp"
#include "apis/control_paths.hpp"
#include "apis/problems.hpp"
#include "features/access/access.hpp"
#include "features/aliases/aliases.hpp"
#include "features/capture/capture.hpp"
#include "features/cascades/cascades.hpp"
#include "features/cors/cors.hpp"
#include "features/model_routing/model_routing.hpp"
#include "features/response_cache/response_cache.hpp"
#include "features/tenants/tenants.hpp"
#include "features/tracing/tracing.hpp"
#include "pipeline/body_coding.hpp"
#include "pipeline/finish.hpp"
#include "pipeline/forwarder.hpp"
#include "pipeline/http_upstream.hpp"
#include "pipeline/websocket/session.hpp"

namespace warmroute::pipeline {
namespace {

class Pipeline {
 public:
  Pipeline(Request& request, Upstream& upstream) : request_(request), upstream_(upstream) {}

  Task<> run(Front& front) {
    const bool is_preflight = features::is_preflight(request_.client.request());
    bool going = !is_preflight && screen_head(request_);
    if (!going) front.forgo_body();
    if (is_preflight) {
      request_.make_call();
      co_await features::answer_preflight(request_);
    }
    if (going) going = co_await take_body(request_, front);
    if (going && asks_for_websocket(request_) && front.connection() != nullptr) {
      co_await relay_websocket(request_, *front.connection());
      going = false;
    }
    if (going) {
      const auto answer = [this] { return own_answer(); };
      auto known = co_await net::Aside(answer, may_list_many_models());
      going = !known || settle(std::move(*known));
    }
    if (going && has_coded_body(request_)) going = co_await decode_body(request_);
    if (going && request_.caller.tenant != nullptr) going = co_await features::screen_for_tenant(request_);
    if (going) {
      request_.report.record.phase = telemetry::Phase::fingerprint;
      co_await placement_.read_prompt();
      if (features::is_to_be_captured(request_)) co_await features::capture(request_);
      // Not at each admission, or a cascade's first call would spend the room that its second needs.
      going = may_be_routed() && features::may_use_all_models(request_) && features::within_cap(request_);
    }
    if (going && features::names_cascade(request_)) {
      co_await features::ask_cascade(request_, run_derived);
    } else if (going && features::names_router(request_)) {
      co_await ask_router();
    } else if (going && features::names_alias(request_)) {
      co_await ask_alias();
    } else if (going) {
      co_await ask_model();
    }
    co_await finish(request_);
  }

 private:
  // The reply or the refusal, for a request that no engine needs to see.
  [[nodiscard]] std::optional<Result<std::string, wire::Problem>> own_answer() const {
    auto answer = request_.call->answer();
    if (!answer) answer = apis::refuse_control_path(*request_.call, request_.settings().allow_paths);
    return answer;
  }

  bool settle(Result<std::string, wire::Problem> answer) {
    if (!answer) return request_.fail(answer.error());
    request_.report.own_answer = std::move(*answer);
    return false;
  }

  [[nodiscard]] bool may_list_many_models() const {
    return request_.snapshot->directory.models().size() > 100 &&
           request_.client.request().path().starts_with("/v1/models");
  }

  bool may_be_routed() {
    if (request_.call->route().generates() && request_.prompt.blocks.empty())
      request_.worker.runtime().count_unreadable();
    const bool needs_several_calls = features::names_cascade(request_) || features::names_router(request_);
    return upstream_.is_direct() || !needs_several_calls || request_.fail(apis::not_through_picker());
  }

  Task<> ask_model() {
    pool::Pool* pool = placement_.choose_pool();
    if (pool == nullptr) {
      const bool has_turned_up = co_await features::look_for_model(request_);
      if (!has_turned_up) co_return;
      co_await placement_.read_prompt();
      pool = placement_.choose_pool();
    }
    if (pool == nullptr) co_return;
    auto asking = ask_cache_or_pool(*pool);
    co_await asking;
  }

  Task<> ask_alias() {
    features::VersionChoice choice(request_, placement_);
    pool::Pool* pool = co_await choice.choose();
    if (pool == nullptr) co_return;
    placement_.set_fallback(&choice);
    auto asking = ask_cache_or_pool(*pool);
    co_await asking;
    placement_.set_fallback(nullptr);
    choice.count();
  }

  Task<> ask_cache_or_pool(pool::Pool& pool) {
    return upstream_.is_direct() && pool.response_cache.enabled() ? ask_cache(pool) : ask_pool(pool);
  }

  Task<> ask_cache(pool::Pool& pool) {
    const bool is_answered = co_await features::answer_from_cache(request_, pool, run_derived);
    if (!is_answered) co_await ask_pool(pool);
  }

  Task<> ask_pool(pool::Pool& pool) {
    const auto refusal = co_await placement_.try_pool(pool);
    if (refusal) {
      request_.fail(apis::refused(*refusal, pool.name));
      co_return;
    }
    Forwarder forwarder(request_, placement_, upstream_);
    co_await core::run_attempts(forwarder);
  }

  Task<> ask_router() {
    features::ModelChoice choice(request_, placement_);
    const bool is_admitted = co_await choice.admit();
    if (!is_admitted) co_return;
    placement_.set_fallback(&choice);
    Forwarder forwarder(request_, placement_, upstream_);
    co_await core::run_attempts(forwarder);
    placement_.set_fallback(nullptr);
    choice.count();
  }

  // A call that a feature makes on a client's behalf has been read and screened already.
  static Task<> run_derived(Request& request, pool::Pool* pool) {
    HttpUpstream upstream(request);
    Pipeline pipeline(request, upstream);
    co_await pipeline.placement_.read_prompt();
    auto asking = pool == nullptr ? pipeline.ask_model() : pipeline.ask_pool(*pool);
    co_await asking;
    co_await finish(request);
  }

  Request& request_;
  Upstream& upstream_;
  Placement placement_{request_, upstream_};
};

void begin(Request& request) {
  request.started_at = Clock::now();
  request.snapshot = request.worker.snapshot();
  if (request.worker.runtime().tracer() != nullptr) features::begin_trace(request);
  if (request.trace || request.snapshot->access_log)
    request.caller.address = apis::client_address(request.client, request.settings().trusted_proxies);
}

}  // namespace

Task<> serve(Request& request, Front& front, Upstream& upstream) {
  begin(request);
  Pipeline pipeline(request, upstream);
  co_await pipeline.run(front);
}

Task<> refuse(Request& request, net::Fault fault) {
  begin(request);
  request.make_call();
  refuse_unread(request, fault);
  return finish(request);
}

Task<> refuse(Request& request, wire::Problem problem) {
  begin(request);
  request.make_call();
  request.fail(std::move(problem));
  return finish(request);
}

}  // namespace warmroute::pipeline
