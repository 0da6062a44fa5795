#pragma once

#include <cstdint>

#include "base/engine_report.hpp"
#include "base/time.hpp"
#include "base/usage.hpp"
#include "core/fleet/duration_fit.hpp"
#include "core/fleet/pace.hpp"
#include "core/fleet/prefill_rate.hpp"
#include "core/fleet/token_times.hpp"

namespace warmroute::core {

// The effort of computing a prompt from `cached_bytes` on, in bytes at a prompt's start. Later bytes cost more,
// because each attends to all before it.
constexpr double prefill_work(double cached_bytes, double prompt_bytes) {
  constexpr double doubling_bytes = 128'000;
  return (prompt_bytes - cached_bytes) * (1 + ((cached_bytes + prompt_bytes) / (2 * doubling_bytes)));
}

// Any first token waits for a step of the engine. Without this, short prefills would make a replica look slow.
inline constexpr double first_token_work = 2000;

// With more requests than this, a replica gives up what is otherwise best kept there.
constexpr double crowded_requests(double fleets_mean) { return (1.25 * fleets_mean) + 4; }

// The work that we and the gateways that we share with have sent to one replica, and how fast it gets through it.
class Load {
 public:
  // One request's part in it.
  struct Charge {
    std::uint32_t prompt_bytes = 0;
    std::uint32_t in_flight = 0;  // on its arrival, itself included
    std::uint64_t work = 0;
    bool stream = false;
    bool elsewhere = false;  // another gateway sent it
    bool prefilled = false;
    bool only_decodes = false;
    Time sent_at;
    Time ready_at;  // when its prefill should end
    std::optional<Time> first_token_at;
    Duration prefill_time{};  // how long it had the head of the queue
    double work_done_before = 0;
    double work_met = 0;  // of other prompts, before its first token
    std::optional<PrefillRate::Reading> counters_before;
  };

  Charge add(std::uint32_t prompt_bytes, std::uint32_t cached_bytes, bool stream, Time now, bool elsewhere = false);
  // For one whose prompt another replica computes.
  Charge add_decoding(std::uint32_t prompt_bytes, bool stream, Time now, Time ready_at);
  void first_token(Charge& charge, Time now);
  // Learns the replica's speed from a request that it has served.
  void measure(const Charge& charge, const Usage& usage, Time now);
  void remove(Charge& charge, Time now);
  // Finds requests that the engine has and we did not send.
  void read_report(const EngineReport& report, double bytes_per_token, Time now);

  [[nodiscard]] std::uint32_t in_flight() const { return in_flight_; }
  [[nodiscard]] std::uint32_t own_in_flight() const { return in_flight_ - elsewhere_; }
  [[nodiscard]] std::uint64_t running_bytes() const { return running_bytes_; }
  [[nodiscard]] double foreign_requests(Time now) const { return now < foreign_until_ ? foreign_running_ : 0; }
  // By its last report, the engine has far more requests than it can begin on.
  [[nodiscard]] bool is_swamped(Time now) const { return now < foreign_until_ && is_swamped_; }
  [[nodiscard]] bool shared_with_others(Time now) const { return now < shared_until_; }
  // Prefill that a new request would wait behind.
  [[nodiscard]] double queued_work(Time now) const;
  // The part of it that is for plain replies, and so only estimated.
  [[nodiscard]] double plain_backlog(Time now) const;
  // Measured, or else assumed.
  [[nodiscard]] double work_per_second() const;
  [[nodiscard]] const Pace& prefill_pace() const { return prefill_pace_; }
  // For figures that people read. The pace above credits each first token with work, which flatters a warm replica.
  [[nodiscard]] std::optional<double> prefill_bytes_per_second() const { return prefill_rate_.bytes_per_second(); }
  // What it has got through while it had any request. Plain replies show that too, and its true pace is no less.
  [[nodiscard]] const Pace& delivered_pace() const { return delivered_pace_; }
  // In output tokens, as one request sees it.
  [[nodiscard]] const Pace& decode_pace() const { return decode_pace_; }
  // The same by load, and from plain replies too.
  [[nodiscard]] const TokenTimes& token_times() const { return token_times_; }

 private:
  void measure_prefill(const Charge& charge, const Usage& usage, Time now);
  void measure_token_time(const Charge& charge, const Usage& usage, Time now);
  void end_prefill(Charge& charge, Time now);
  [[nodiscard]] double work_done(Time now) const;

  std::uint32_t in_flight_ = 0;
  std::uint32_t elsewhere_ = 0;
  std::uint64_t running_bytes_ = 0;
  double sent_work_ = 0;  // ever
  Time overcharged_at_;   // a reply showed far less work than that had counted, as after our restart
  std::uint64_t stream_work_ = 0;
  // A plain reply shows no first token, so its prefill is taken to drain at the measured rate.
  std::uint64_t plain_work_ = 0;
  double plain_backlog_ = 0;
  Time plain_backlog_at_;
  Time head_since_;  // when the oldest prefill in the queue began
  std::uint32_t streams_prefilling_ = 0;
  bool is_swamped_ = false;
  double foreign_running_ = 0;
  double foreign_work_ = 0;
  Time foreign_until_;
  Time shared_until_;
  Pace prefill_pace_;
  PrefillRate prefill_rate_;
  Pace delivered_pace_;
  Time delivered_at_;
  Pace decode_pace_;
  DurationFit plain_fit_;
  TokenTimes token_times_;
};

}  // namespace warmroute::core
