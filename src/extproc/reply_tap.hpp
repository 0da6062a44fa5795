#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/call.hpp"
#include "proxy/event_gate.hpp"
#include "proxy/tenants/salt_mask.hpp"
#include "wire/usage_filter.hpp"

namespace warmroute::extproc {

// Reads a reply's body as Envoy shows it to us, and says what the client gets for each piece.
class ReplyTap {
 public:
  ReplyTap(const net::Head& reply, proxy::Call& call);

  // For a stream whose usage the client did not ask for.
  void hide_usage_event() { usage_filter_.emplace(); }
  void hide_salt(std::unique_ptr<proxy::SaltMask> mask) { salt_mask_ = std::move(mask); }

  std::string pass(std::string_view piece, bool last);
  // What ends a reply that cannot go on, where its format has a way.
  std::string break_off(const wire::Problem& problem);

  [[nodiscard]] const wire::ReplyReader& seen() const { return seen_; }
  [[nodiscard]] bool carries_events() const { return events_; }
  [[nodiscard]] bool keeps_length() const { return !events_ && !call_.reframes(); }
  // After the last piece: whether a stream has stopped before its finish reason, or inside an event.
  [[nodiscard]] bool cut_short() const;
  // What a whole reply says of the replica.
  [[nodiscard]] core::Outcome outcome() const { return outcome_; }

 private:
  std::string pass_events(std::string_view piece, bool last);

  proxy::Call& call_;
  const bool events_;
  core::Outcome outcome_;
  proxy::EventGate gate_;
  wire::ReplyReader seen_;
  std::optional<wire::UsageFilter> usage_filter_;
  std::unique_ptr<proxy::SaltMask> salt_mask_;  // only for an error
};

}  // namespace warmroute::extproc
