#include "proxy/relay.hpp"

#include <charconv>

#include "base/json_extent.hpp"
#include "proxy/fields.hpp"

namespace warmroute::proxy {
namespace {

// Engines put the status that they would have sent into an error event's code.
unsigned status_of_error(std::string_view events) {
  constexpr std::string_view key = R"("code":)";
  unsigned code = 0;
  if (const auto at = events.find(key); at != std::string_view::npos) {
    const auto digits = events.substr(std::min(events.find_first_not_of(" \"", at + key.size()), events.size()));
    std::from_chars(digits.begin(), digits.end(), code);
  }
  if (code >= 400 && code < 600) return code;
  return events.find("invalid_request_error") == std::string_view::npos ? 500 : 400;
}

}  // namespace

core::Outcome outcome_of(unsigned status) {
  if (status == 429 || status == 503) return core::Outcome::busy;
  if (status >= 500) return core::Outcome::errored;
  return status >= 400 ? core::Outcome::rejected : core::Outcome::served;
}

Relay::Relay(net::MessageReader& reply, net::Replier& client, runtime::Lease& lease, Call& call)
    : reply_(reply),
      client_(client),
      lease_(lease),
      call_(call),
      events_(reply.head().status < 300 && is_event_stream(reply.head())),
      seen_(call.route().generates() ? *call.route().stream_end : wire::done_marker) {}

// Events go in chunks even if the replica gave a length, which would leave no room for an error event.
std::optional<std::uint64_t> Relay::length() const {
  return events_ || call_.reframes() ? std::nullopt : reply_.head().content_length;
}

net::Task<Result<std::string_view, Relay::Failure>> Relay::run(Timing timing, net::Body& request_body) {
  for (bool holding = true;;) {
    const auto ready = next_piece();
    if (!ready || (reply_.done() && gate_.held().empty() && !cut_short())) co_return ready;

    holding = holding && ready->empty() && !first_token_at_ && Clock::now() < timing.hold_until;
    if (!holding) {
      request_body = {};
      writing_ = true;
      const auto sent = co_await client_.write(*ready);
      if (!sent) co_return Failure{.client_side = true, .fault = sent.error()};
      writing_ = false;
    }
    gate_.settle();
    if (reply_.done()) co_return unfinished_event();

    const Time now = Clock::now();
    if (now >= timing.end_by) co_return Failure{.fault = net::Fault::timed_out};
    const Time deadline = std::min(timing.deadline(progress_, now), timing.end_by);
    const bool hold_ends_first = holding && timing.hold_until < deadline;
    const auto received = co_await reply_.receive(hold_ends_first ? timing.hold_until : deadline);
    if (received || (hold_ends_first && received.error() == net::Fault::timed_out)) continue;
    co_return Failure{.fault = received.error()};
  }
}

Result<std::string_view, Relay::Failure> Relay::next_piece() {
  if (unsent_) return *std::exchange(unsent_, std::nullopt);
  const auto piece = reply_.take_body();
  if (!piece) return Failure{.fault = piece.error()};
  const auto ready = inspect(*piece);
  if (!piece->empty()) progress_ = events_ && !first_token_at_ ? Progress::no_token_yet : Progress::flowing;
  if (!error_ || first_token_at_ || client_.reply_began()) return ready;
  unsent_ = ready;
  return Failure{.opening_error = error_};
}

// What is left in the gate when the reply has ended.
Result<std::string_view, Relay::Failure> Relay::unfinished_event() {
  // SDKs drop an event that lacks its blank line, and would take the stream for a success.
  if (holds_whole_error()) return inspect(gate_.held().ends_with('\n') ? "\n" : "\n\n");
  if (cut_short()) return Failure{};
  return call_.pass(gate_.held(), seen_);
}

std::string_view Relay::inspect(std::string_view piece) {
  if (!events_) {
    seen_.read_body(piece);
    return call_.pass(salt_mask_ ? salt_mask_->pass(piece) : piece, seen_);
  }
  const auto events = gate_.pass(piece);
  if (!gate_.inside_event()) seen_.read_events(events);
  if (seen_.saw_error() && !error_) error_ = outcome_of(status_of_error(events));
  if (!first_token_at_ && seen_.saw_token()) {
    first_token_at_ = Clock::now();
    lease_.first_token();
  }
  return call_.pass(usage_filter_ ? usage_filter_->pass(events, /*last=*/reply_.done()) : events, seen_);
}

bool Relay::holds_whole_error() const {
  if (gate_.inside_event() || object_bytes(gate_.held()) == 0) return false;
  wire::ReplyReader tail;
  tail.read_events(std::string(gate_.held()) + "\n\n");
  return tail.saw_error();
}

// HTTP says that the reply has ended. A stream is unfinished if it stops before a finish reason, inside an event or by
// a bare close.
bool Relay::cut_short() const {
  if (!events_ || !call_.route().generates() || seen_.saw_end() || seen_.saw_error()) return false;
  const auto held = gate_.held();
  if (held.starts_with("data: [DONE]") || held.starts_with("data:[DONE]")) return false;
  const bool ended_by_closing = !reply_.head().chunked && !reply_.head().content_length;
  return !seen_.saw_finish() || ended_by_closing || held.find_first_not_of("\r\n") != std::string_view::npos;
}

// The reply is left without its last chunk, so that even a client that ignores the event sees no clean end.
net::Task<> Relay::break_off(const wire::Problem& problem) {
  std::string rest = gate_.inside_event() ? "\n\n" : "";
  if (usage_filter_) rest += usage_filter_->pass({}, /*last=*/true);
  std::string event(call_.pass(rest, seen_));
  if (events_ || call_.reframes()) event += call_.error_event(problem);
  std::ignore = co_await client_.write(event);
}

}  // namespace warmroute::proxy
