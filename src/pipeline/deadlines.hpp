#pragma once

#include <algorithm>
#include <string_view>

#include "pipeline/relay.hpp"
#include "request/request.hpp"

namespace warmroute::pipeline {

// How long a request waits for its replica.
class Deadlines {
 public:
  explicit Deadlines(const Request& request) : request_(request) {}

  // Again after a wait in the queue, which has its own limit.
  void start(Time now) {
    const config::Limits& limits = request_.limits();
    const bool stream = request_.prompt.stream;
    first_byte_by_ = now + (stream ? limits.stream_first_byte_timeout : limits.plain_first_byte_timeout);
  }

  [[nodiscard]] Time head_by() const { return std::min(first_byte_by_, end_by()); }

  [[nodiscard]] Time end_by() const {
    const Duration whole = request_.limits().stream_timeout;
    return request_.prompt.stream && whole > Duration::zero() ? request_.started_at + whole : never;
  }

  [[nodiscard]] Relay::Timing for_reply(const Upstream& upstream) const {
    const bool may_yet_fail_over =
        upstream.is_direct() && upstream.head().status < 300 && !request_.client.reply_began();
    return {.first_token_by = first_byte_by_,
            .silence_max = request_.limits().silence_timeout,
            .hold_until = may_yet_fail_over ? Clock::now() + request_.limits().hold_timeout : Time(),
            .end_by = end_by(),
            .client_streams = request_.prompt.stream};
  }

  // The setting behind a time-out at this point. `relay` is null before a reply.
  [[nodiscard]] std::string_view expired_limit(const Relay* relay) const {
    if (Clock::now() >= end_by()) return "stream_timeout";
    if (relay != nullptr && relay->progress() == Relay::Progress::flowing) return "silence_timeout";
    return request_.prompt.stream ? "stream_first_byte_timeout" : "plain_first_byte_timeout";
  }

 private:
  const Request& request_;
  Time first_byte_by_;
};

}  // namespace warmroute::pipeline
