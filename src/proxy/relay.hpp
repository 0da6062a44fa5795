#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>

#include "net/client_connection.hpp"
#include "net/replier.hpp"
#include "proxy/call.hpp"
#include "proxy/event_gate.hpp"
#include "proxy/tenants/salt_mask.hpp"
#include "runtime/lease.hpp"
#include "wire/error_body.hpp"
#include "wire/reply_reader.hpp"
#include "wire/usage_filter.hpp"

namespace warmroute::proxy {

core::Outcome outcome_of(unsigned status);

// Carries one reply's body from a replica to the client, and reads its usage on the way. Nothing more is read until
// the client has taken the last piece, so a slow reader slows the replica and costs us one buffer.
class Relay {
 public:
  enum class Progress : std::uint8_t { nothing, no_token_yet, flowing };

  struct Timing {
    Time first_token_by;
    Duration silence_max;
    Time hold_until;  // the head waits this long for the first bytes
    Time end_by = never;

    // Events may come before the prefill is over, so they can lengthen the wait for a token but never shorten it.
    [[nodiscard]] Time deadline(Progress progress, Time now) const {
      if (progress == Progress::nothing) return first_token_by;
      return progress == Progress::flowing ? now + silence_max : std::max(now + silence_max, first_token_by);
    }
  };

  struct Failure {
    bool client_side = false;
    // The stream opens with this error, and the client has no byte yet. Running again relays it.
    std::optional<core::Outcome> opening_error;
    net::Fault fault = net::Fault::closed;
  };

  Relay(net::MessageReader& reply, net::Replier& client, runtime::Lease& lease, Call& call);

  // For a stream whose usage the client did not ask for.
  void hide_usage_event() { usage_filter_.emplace(); }
  void hide_salt(std::unique_ptr<SaltMask> mask) { salt_mask_ = std::move(mask); }

  // The length to promise the client, if any.
  [[nodiscard]] std::optional<std::uint64_t> length() const;

  // Relays all but the last piece, and returns that one: the lease should end before the client can act on the reply.
  // The request's body is freed when the client gets its first byte, after which there is no retry.
  net::Task<Result<std::string_view, Failure>> run(Timing timing, net::Body& request_body);

  // Tells the client that the reply broke off, where its format has a way.
  net::Task<> break_off(const wire::Problem& problem);

  [[nodiscard]] const net::Head& head() const { return reply_.head(); }
  [[nodiscard]] const wire::ReplyReader& seen() const { return seen_; }
  [[nodiscard]] std::optional<Time> first_token_at() const { return first_token_at_; }
  // What a whole reply says of the replica.
  [[nodiscard]] core::Outcome outcome() const { return error_.value_or(outcome_of(reply_.head().status)); }
  [[nodiscard]] bool carries_events() const { return events_; }
  // Whether a comment may be sent to the client right now.
  [[nodiscard]] bool between_events() const { return events_ && !writing_ && !gate_.inside_event(); }
  [[nodiscard]] Progress progress() const { return progress_; }

 private:
  Result<std::string_view, Failure> next_piece();
  Result<std::string_view, Failure> unfinished_event();
  std::string_view inspect(std::string_view piece);
  [[nodiscard]] bool holds_whole_error() const;
  [[nodiscard]] bool cut_short() const;

  net::MessageReader& reply_;
  net::Replier& client_;
  runtime::Lease& lease_;
  Call& call_;
  const bool events_;
  bool writing_ = false;
  Progress progress_ = Progress::nothing;
  std::optional<std::string_view> unsent_;  // an opening error
  std::optional<core::Outcome> error_;
  EventGate gate_;
  std::optional<wire::UsageFilter> usage_filter_;
  std::unique_ptr<SaltMask> salt_mask_;  // only for an error
  wire::ReplyReader seen_;
  std::optional<Time> first_token_at_;
};

}  // namespace warmroute::proxy
