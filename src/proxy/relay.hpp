#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "net/client_connection.hpp"
#include "net/replier.hpp"
#include "proxy/call.hpp"
#include "proxy/reply_filter.hpp"
#include "runtime/lease.hpp"
#include "wire/error_body.hpp"

namespace warmroute::proxy {

// Carries one reply's body from a replica to the client, and reads its usage on the way. Nothing more is read until
// the client has taken the last piece, so a slow reader slows the replica and costs us one buffer.
class Relay {
 public:
  enum class Progress : std::uint8_t { nothing, no_token_yet, flowing };

  struct Timing {
    Time first_token_by;
    Duration silence_max;
    Time hold_until;  // the head and the opening wait this long for content
    Time end_by = never;
    bool client_streams = false;

    // Events may come before the prefill is over, so they can lengthen the wait for a token but never shorten it.
    [[nodiscard]] Time deadline(Progress progress, Time now) const {
      if (progress == Progress::nothing) return first_token_by;
      return progress == Progress::flowing ? now + silence_max : std::max(now + silence_max, first_token_by);
    }
  };

  struct Failure {
    bool client_side = false;
    // The reply shows that it does no work, and the client has no byte yet. Running again relays it.
    bool fruitless = false;
    net::Fault fault = net::Fault::closed;
  };

  Relay(net::MessageReader& reply, net::Replier& client, runtime::Lease& lease, Call& call, net::ByteBudget* budget);

  ReplyFilter& filter() { return filter_; }
  // The length to promise the client, if any.
  [[nodiscard]] std::optional<std::uint64_t> length() const;

  // Relays all but the last piece, and returns that one: the lease should end before the client can act on the reply.
  // The request's body is freed when the client gets its first byte, after which there is no retry.
  net::Task<Result<std::string_view, Failure>> run(Timing timing, net::Body& request_body);
  // Tells the client that the reply broke off, where its format has a way.
  net::Task<> break_off(const wire::Problem& problem);

  [[nodiscard]] const net::Head& head() const { return reply_.head(); }
  [[nodiscard]] const wire::ReplyReader& seen() const { return filter_.seen(); }
  [[nodiscard]] std::optional<Time> first_token_at() const { return first_token_at_; }
  [[nodiscard]] core::Outcome outcome() const { return filter_.outcome(); }
  [[nodiscard]] bool carries_events() const { return filter_.carries_events(); }
  // Whether a comment may be sent to the client right now.
  [[nodiscard]] bool between_events() const { return carries_events() && !filter_.carries_lines() && !writing_; }
  [[nodiscard]] Progress progress() const { return progress_; }

 private:
  Result<std::string_view, Failure> next_piece(const Timing& timing);
  [[nodiscard]] bool is_still_opening(const Timing& timing) const;
  [[nodiscard]] bool is_whole() const { return reply_.done() && !filter_.cut_short(); }

  net::MessageReader& reply_;
  net::Replier& client_;
  runtime::Lease& lease_;
  ReplyFilter filter_;
  bool holding_ = true;
  bool offered_ = false;  // as fruitless, so `held_` has all that was read
  bool writing_ = false;
  Progress progress_ = Progress::nothing;
  std::string held_;
  std::optional<Time> first_token_at_;
};

}  // namespace warmroute::proxy
