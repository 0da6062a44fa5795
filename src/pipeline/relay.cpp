#include "pipeline/relay.hpp"

#include <tuple>
#include <utility>

namespace warmroute::pipeline {
namespace {

// A Responses stream opens with two copies of the request's instructions and tools.
constexpr std::size_t opening_bytes_max = std::size_t{1} << 20U;
// No error and no empty reply is longer.
constexpr std::size_t judged_body_bytes_max = std::size_t{16} << 10U;

}  // namespace

Relay::Relay(Request& request, Upstream& upstream)
    : request_(request),
      upstream_(upstream),
      filter_(head(), *request.call,
              request.call->edit_reply(head(), request.attempt.lease ? &request.lease() : nullptr),
              &request.worker.runtime().body_budget()) {
  Attempt& attempt = request.attempt;
  attempt.reply = this;
  filter_.rewrite_with(attempt.rewriters);
  if (attempt.hides_usage) filter_.hide_usage_event();
  if (attempt.lease && attempt.lease->grant().silence_is_habit) filter_.note_that_silence_is_habit();
  if (upstream.is_direct() && !head().chunked && !head().content_length) filter_.note_that_closing_ends_it();
}

// Events go in chunks even if the replica gave a length, which would leave no room for an error event.
std::optional<std::uint64_t> Relay::length() const {
  return filter_.keeps_length() ? upstream_.head().content_length : std::nullopt;
}

Task<Result<std::string_view, Relay::Failure>> Relay::run(const Timing& timing) {
  for (;;) {
    const auto ready = next_piece(timing);
    if (!ready || is_whole()) co_return ready;
    if (!holding_) {
      free_body();
      writing_ = true;
      const auto sent = co_await request_.client.write(*ready);
      if (!sent) co_return Failure{.client_side = true, .fault = sent.error()};
      writing_ = false;
      std::string().swap(held_);
    }
    filter_.settle();
    if (upstream_.done() || filter_.has_stopped()) co_return Failure{};
    if (filter_.overflowed()) co_return Failure{.fault = net::Fault::body_too_large};

    const Time now = Clock::now();
    if (now >= timing.end_by) co_return Failure{.fault = net::Fault::timed_out};
    const Time deadline = std::min(timing.deadline(progress_, now), timing.end_by);
    const bool hold_ends_first = holding_ && timing.hold_until < deadline;
    const auto received = co_await upstream_.receive(hold_ends_first ? timing.hold_until : deadline);
    if (received || (hold_ends_first && received.error() == net::Fault::timed_out)) continue;
    co_return Failure{.fault = received.error()};
  }
}

void Relay::free_body() {
  if (!request_.body.bytes().empty() && !request_.attempt.keeps_body) request_.body = {};
}

// What may go to the client now.
Result<std::string_view, Relay::Failure> Relay::next_piece(const Timing& timing) {
  if (std::exchange(offered_, false)) return std::string_view(held_);
  const auto piece = upstream_.take_body();
  if (!piece) return Failure{.fault = piece.error()};
  const std::string_view ready = filter_.pass(*piece, upstream_.done());

  const bool may_fail_over = holding_ && timing.hold_until != Time() && !request_.client.reply_began();
  const core::Outcome so_far = may_fail_over ? filter_.outcome() : core::Outcome::served;
  if (core::did_no_work(so_far) && so_far != core::Outcome::broken) {
    held_.append(ready);
    holding_ = false;
    offered_ = true;
    return Failure{.fruitless = true};
  }
  if (!first_token_at_ && filter_.is_generating()) {
    first_token_at_ = Clock::now();
    if (request_.attempt.lease) request_.lease().first_token();
  }
  if (!piece->empty()) progress_ = carries_events() && !first_token_at_ ? Progress::no_token_yet : Progress::flowing;
  if (!holding_) return ready;

  holding_ = may_fail_over && !is_whole() && is_still_opening(timing) && Clock::now() < timing.hold_until;
  if (!holding_ && held_.empty()) return ready;
  held_.append(ready);
  return holding_ ? std::string_view() : std::string_view(held_);
}

// Whether the client would gain nothing by having what has come, while the reply may yet prove fruitless.
bool Relay::is_still_opening(const Timing& timing) const {
  if (progress_ == Progress::nothing) return true;
  if (carries_events()) return !seen().saw_content() && !seen().saw_end() && held_.size() < opening_bytes_max;
  if (!filter_.is_inference()) return false;
  if (!request_.attempt.rewriters.empty()) return true;  // it comes whole
  if (head().content_length) return head().content_length <= judged_body_bytes_max;
  return !timing.client_streams && filter_.keeps_length() && !seen().saw_content() &&
         held_.size() < judged_body_bytes_max;
}

// The reply is left without its last chunk, so that even a client that ignores the event sees no clean end.
Task<> Relay::break_off(const wire::Problem& problem) {
  upstream_.note_broken(problem);
  const std::string rest = held_ + filter_.break_off(problem);
  std::ignore = co_await request_.client.write(rest);
}

}  // namespace warmroute::pipeline
