#include "pipeline/prefill_leg.hpp"

#include "apis/problems.hpp"
#include "core/failover/judgement.hpp"
#include "features/crash_guard/crash_guard.hpp"
#include "features/kv_binding/kv_binding.hpp"
#include "features/tenants/tenants.hpp"
#include "features/tracing/tracing.hpp"
#include "wire/kv_transfer.hpp"

namespace warmroute::pipeline {
namespace {

// A Responses reply repeats the request's instructions and tools.
constexpr std::size_t prefill_reply_bytes_max = std::size_t{16} << 20U;
constexpr std::size_t quoted_prefill_bytes_max = std::size_t{4} << 10U;
constexpr double prefill_lateness_max = 10;

}  // namespace

PrefillLeg::PrefillLeg(Request& outer)
    : worker_(outer.worker.weak_from_this().lock()),
      client_(outer.call->request()),
      request_(outer, client_, outer.body.share()),
      awaits_decoder_(outer.lease().grant().must_split) {
  request_.report.id = outer.report.id;
  request_.prompt = outer.prompt;
  // Its reply is its first token. The tenant is charged once, with the other leg.
  request_.prompt.is_prefill_leg = request_.prompt.stream = true;
  request_.prompt.output_tokens_max = 1;
  request_.prompt.tenant = request_.prompt.pinned_to = 0;
  request_.attempt.edits = outer.attempt.edits;
  request_.attempt.lasting_edits = request_.attempt.edits.size();
  request_.waits.interrupt = [this] { upstream_.interrupt(); };
}

std::shared_ptr<PrefillLeg> PrefillLeg::place(Request& outer) {
  auto leg = std::make_shared<PrefillLeg>(outer);
  auto lease = pool::Lease::take(outer.lease().pool(), leg->request_.prompt,
                                 {.route = observe::prefill_route, .read_at = outer.started_at});
  if (!lease) return nullptr;
  leg->request_.attempt.lease.emplace(std::move(*lease));
  return leg;
}

Task<> PrefillLeg::run(std::vector<prompt::Member> members, std::string fields, apis::Forwarding how, Time deadline) {
  outcome_.reset();
  has_moved_ = false;
  const std::string target(how.target);
  Attempt& attempt = request_.attempt;
  attempt.edits.resize(attempt.lasting_edits);
  features::bind_to_tokens(request_);
  bool may_go = co_await request_.set_members(std::move(members));
  if (may_go && features::any_crash_suspects(request_)) may_go = co_await features::clear_of_crashes(request_);
  how.target = target;
  how.body_bytes = prompt::size_of(request_.body.bytes(), attempt.edits);
  how.uncompressed = true;
  const features::Step span(request_);
  fields += span.traceparent();
  how.own_fields = fields;
  how.request_id = request_.report.id;
  attempt.sent_at = Clock::now();
  // The rest of the time is for another replica, should this one pass its probes and do nothing.
  if (!awaits_decoder_) deadline = attempt.sent_at + ((deadline - attempt.sent_at) / 2);
  if (const double expected = grant().expected_seconds; expected > 0 && !awaits_decoder_) {
    deadline = std::min(
        deadline, attempt.sent_at + request_.limits().hang_timeout + from_seconds(prefill_lateness_max * expected));
  }
  core::Outcome outcome = core::Outcome::cancelled;
  if (may_go) outcome = co_await exchange(how, deadline);
  upstream_.close();
  if (std::exchange(replica_hangs_, false)) outcome = core::Outcome::unreachable;
  if (request_.waits.are_ended() && outcome != core::Outcome::served) outcome = core::Outcome::cancelled;
  features::note_for_crashes(request_, {.outcome = outcome, .status = status_, .died = miss_.died});
  outcome_ = request_.report.outcome = outcome;
  span.end_attempt("prefill", outcome, status_, usage_);
  if (outcome == core::Outcome::served) {
    request_.lease().first_token();
    request_.lease().finish(outcome, usage_);
    request_.body = {};
  }
  if (on_end) on_end();
}

Task<core::Outcome> PrefillLeg::exchange(const apis::Forwarding& how, Time deadline) {
  status_ = 0;
  reply_.clear();
  const auto miss = co_await upstream_.send(how, deadline);
  miss_ = miss.value_or(Miss{.fault = net::Fault::closed, .outcome = core::Outcome::broken});
  if (miss) co_return miss->outcome;
  for (;;) {
    const auto piece = upstream_.take_body();
    if (!piece || reply_.append(*piece).size() > prefill_reply_bytes_max) co_return core::Outcome::broken;
    if (upstream_.done()) break;
    const auto received = co_await upstream_.receive(deadline);
    if (!received) co_return core::Outcome::broken;
  }
  status_ = upstream_.head().status;
  wire::ReplyReader seen;
  if (apis::is_event_stream(upstream_.head())) {
    seen.read_events(reply_);
  } else {
    seen.read_body(reply_);
  }
  usage_ = seen.usage();
  // With its default flags, vLLM gives the count only there.
  if (!usage_.cached_tokens) usage_.cached_tokens = wire::read_prefill_reply(reply_).cached_tokens;
  co_return core::outcome_of({.status = status_,
                              .error_status = status_ == 200 ? seen.error_status() : 0,
                              .blank = status_ == 200 && seen.is_blank()});
}

wire::Problem PrefillLeg::problem(std::vector<std::string> peer_names) const {
  if (is_barred()) return *request_.report.problem;
  if (status_ == 0) return apis::no_reply(backend()->name, miss_.fault);
  // It may quote the body.
  features::SaltMask mask;
  if (request_.caller.tenant != nullptr && !request_.body.bytes().empty())
    mask = features::SaltMask(request_.body.edited().text());
  mask.hide_too(std::move(peer_names));
  return apis::unusable_reply(backend()->name, status_,
                              mask.pass(std::string_view(reply_).substr(0, quoted_prefill_bytes_max)));
}

bool PrefillLeg::move_on() {
  const core::Outcome outcome = request_.report.outcome;
  has_moved_ = core::did_no_work(outcome) && request_.lease().move_on(outcome);
  if (!has_moved_) settle();
  return has_moved_;
}

void PrefillLeg::settle() {
  request_.lease().finish(has_moved_ ? core::Outcome::cancelled : request_.report.outcome, {});
}

void PrefillLeg::finish_unseen() {
  request_.lease().finish(core::Outcome::served, {});
  request_.body = {};
}

void PrefillLeg::look(Time now) {
  const bool overdue =
      upstream_.is_open() && (now - request_.attempt.sent_at >= request_.limits().hang_timeout || backend()->is_asleep);
  if (!overdue || replica_hangs_ || !request_.lease().give_up_if_hung()) return;
  replica_hangs_ = true;
  upstream_.interrupt();
}

void PrefillLeg::abandon() {
  on_end = nullptr;
  request_.cut_off();
  if (outcome_) settle();
}

}  // namespace warmroute::pipeline
