// A request from top to bottom. A step that gives false has settled the outcome, and every outcome passes through
// finish, once.

#include "pipeline/pipeline.hpp"

#include "apis/control_paths.hpp"
#include "apis/problems.hpp"
#include "features/access/access.hpp"
#include "features/cascades/cascades.hpp"
#include "features/model_routing/model_routing.hpp"
#include "features/response_cache/response_cache.hpp"
#include "features/tenants/tenants.hpp"
#include "pipeline/body_coding.hpp"
#include "pipeline/finish.hpp"
#include "pipeline/forwarder.hpp"
#include "pipeline/http_upstream.hpp"

namespace warmroute::pipeline {
namespace {

class Pipeline {
 public:
  Pipeline(Request& request, Upstream& upstream) : request_(request), upstream_(upstream) {}

  Task<> run(Front& front) {
    bool going = screen_head(request_);
    if (!going) front.forgo_body();
    if (going) going = co_await take_body(request_, front);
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
      // Not at each admission, or a cascade's first call would spend the room that its second needs.
      going = may_be_routed() && features::may_use_all_models(request_) && features::within_cap(request_);
    }
    if (going && features::names_cascade(request_)) {
      co_await features::ask_cascade(request_, run_derived);
    } else if (going && features::names_router(request_)) {
      co_await ask_router();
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
    bool is_answered = false;
    if (upstream_.is_direct() && pool->response_cache.enabled()) {
      is_answered = co_await features::answer_from_cache(request_, *pool, run_derived);
    }
    if (!is_answered) co_await ask_pool(*pool);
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
