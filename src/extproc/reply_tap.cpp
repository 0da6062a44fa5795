#include "extproc/reply_tap.hpp"

#include <charconv>

#include "base/json_extent.hpp"
#include "proxy/fields.hpp"
#include "proxy/relay.hpp"
#include "wire/sse.hpp"

namespace warmroute::extproc {
namespace {

// An error event may give the status that the engine would have sent.
core::Outcome outcome_of_error(std::string_view events) {
  const auto code = events.substr(std::min(events.find(R"("code":)"), events.size()), 16);
  const auto digits = code.substr(std::min(code.find_first_of("0123456789"), code.size()));
  unsigned status = 0;
  std::from_chars(digits.begin(), digits.end(), status);
  if (status / 100 == 4 || status / 100 == 5) return proxy::outcome_of(status);
  return wire::contains(events, "invalid_request_error") ? core::Outcome::rejected : core::Outcome::errored;
}

}  // namespace

ReplyTap::ReplyTap(const net::Head& reply, proxy::Call& call)
    : call_(call),
      events_(reply.status < 300 && proxy::is_event_stream(reply)),
      outcome_(proxy::outcome_of(reply.status)),
      seen_(call.route().generates() ? *call.route().stream_end : wire::done_marker) {}

std::string ReplyTap::pass(std::string_view piece, bool last) {
  if (!events_) {
    seen_.read_body(piece);
    return std::string(call_.pass(salt_mask_ ? salt_mask_->pass(piece) : piece, seen_));
  }
  std::string passed = pass_events(piece, last);
  if (!last || gate_.held().empty()) return passed;
  // SDKs drop an event that lacks its blank line, and it may be an error.
  if (!gate_.inside_event() && object_bytes(gate_.held()) > 0) {
    return passed + pass_events(gate_.held().ends_with('\n') ? "\n" : "\n\n", last);
  }
  return cut_short() ? passed : passed.append(call_.pass(gate_.held(), seen_));
}

std::string ReplyTap::pass_events(std::string_view piece, bool last) {
  const bool had_failed = seen_.saw_error();
  const auto events = gate_.pass(piece);
  if (!gate_.inside_event()) seen_.read_events(events);
  if (seen_.saw_error() && !had_failed) outcome_ = outcome_of_error(events);
  std::string passed(call_.pass(usage_filter_ ? usage_filter_->pass(events, last) : events, seen_));
  gate_.settle();
  return passed;
}

bool ReplyTap::cut_short() const {
  if (!events_ || !call_.route().generates() || seen_.saw_end() || seen_.saw_error()) return false;
  const auto rest = gate_.held();
  if (rest.starts_with("data") && rest.substr(0, sizeof "data: [DONE]").find("[DONE]") != std::string_view::npos) {
    return false;
  }
  return !seen_.saw_finish() || rest.find_first_not_of("\r\n") != std::string_view::npos;
}

std::string ReplyTap::break_off(const wire::Problem& problem) {
  if (keeps_length()) return "";
  std::string kept_back = gate_.inside_event() ? "\n\n" : "";
  if (usage_filter_) kept_back += usage_filter_->pass({}, /*last=*/true);
  return std::string(call_.pass(kept_back, seen_)) + call_.error_event(problem);
}

}  // namespace warmroute::extproc
