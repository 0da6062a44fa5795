#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/reply_filter.hpp"
#include "pipeline/upstream.hpp"

namespace warmroute::pipeline {

// Carries one reply's body from a replica to the client, and reads its usage on the way. Nothing more is read until
// the client has taken the last piece, so a slow reader slows the replica and costs us one buffer.
class Relay final : public RelayedReply {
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

  // It is the reply of the request's attempt for as long as it lives.
  Relay(Request& request, Upstream& upstream);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() override { request_.attempt.reply = nullptr; }

  ReplyFilter& filter() { return filter_; }
  [[nodiscard]] const ReplyFilter& filter() const { return filter_; }
  // The length to promise the client, if any.
  [[nodiscard]] std::optional<std::uint64_t> length() const;

  // Relays all but the last piece, and returns that one: the lease should end before the client can act on the reply.
  // Once the client has a byte, the request's body is freed, unless the stream may be resumed.
  Task<Result<std::string_view, Failure>> run(const Timing& timing);
  // What it has kept from the client, for a stream that another replica goes on with.
  std::string take_held() { return std::exchange(held_, {}); }

  // Tells the client that the reply broke off, where its format has a way.
  Task<> break_off(const wire::Problem& problem);

  [[nodiscard]] const net::Head& head() const override { return upstream_.head(); }
  [[nodiscard]] const wire::ReplyReader& seen() const { return filter_.seen(); }
  [[nodiscard]] std::optional<Time> first_token_at() const { return first_token_at_; }
  [[nodiscard]] core::Outcome outcome() const override { return filter_.outcome(); }
  [[nodiscard]] bool carries_events() const override { return filter_.carries_events(); }
  [[nodiscard]] bool is_between_events() const override {
    return carries_events() && !filter_.carries_lines() && !writing_;
  }
  [[nodiscard]] bool has_content() const override { return seen().saw_content(); }
  [[nodiscard]] bool has_said_all() const override { return seen().saw_end(); }
  [[nodiscard]] Progress progress() const { return progress_; }

 private:
  void free_body();
  Result<std::string_view, Failure> next_piece(const Timing& timing);
  [[nodiscard]] bool is_still_opening(const Timing& timing) const;
  [[nodiscard]] bool is_whole() const { return upstream_.done() && !filter_.cut_short(); }

  Request& request_;
  Upstream& upstream_;
  ReplyFilter filter_;
  bool holding_ = true;
  bool offered_ = false;  // as fruitless, so `held_` has all that was read
  bool writing_ = false;
  Progress progress_ = Progress::nothing;
  std::string held_;
  std::optional<Time> first_token_at_;
};

}  // namespace warmroute::pipeline
