#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace warmroute::core {

// The work that we have sent to one replica, and how fast it gets through prefill.
class Load {
 public:
  // One request's part in it.
  struct Charge {
    std::uint32_t prompt_bytes = 0;
    std::uint32_t prefill_bytes = 0;
    bool stream = false;
    bool prefilled = false;
    Time sent_at;
    Time ready_at;            // when its prefill should end
    Duration prefill_time{};  // how long it had the head of the queue, if we saw its first token
  };

  Charge add(std::uint32_t prompt_bytes, std::uint32_t prefill_bytes, bool stream, Time now);
  void first_token(Charge& charge, Time now);
  void remove(Charge& charge, Time now);
  void measure_prefill(double bytes, Duration time);

  [[nodiscard]] std::uint32_t in_flight() const { return in_flight_; }
  [[nodiscard]] std::uint64_t running_bytes() const { return running_bytes_; }
  // Prefill that a new request would wait behind.
  [[nodiscard]] double queued_bytes(Time now) const {
    return static_cast<double>(stream_queued_bytes_) + plain_queued_bytes(now);
  }
  [[nodiscard]] double prefill_bytes_per_second() const { return prefill_rate_; }
  [[nodiscard]] bool prefill_measured() const { return measured_work_ > 0; }

 private:
  static constexpr double assumed_prefill_bytes_per_second = 40'000;

  void end_prefill(Charge& charge, Time now);
  [[nodiscard]] double plain_queued_bytes(Time now) const;

  std::uint32_t in_flight_ = 0;
  std::uint64_t running_bytes_ = 0;
  std::uint64_t stream_queued_bytes_ = 0;
  // A plain reply shows no first token, so its prefill is taken to drain at the measured rate.
  std::uint64_t plain_open_bytes_ = 0;
  double plain_backlog_bytes_ = 0;
  Time plain_backlog_at_;
  Time last_first_token_;
  double measured_work_ = 0;
  double measured_time_ = 0;
  double prefill_rate_ = assumed_prefill_bytes_per_second;
};

}  // namespace warmroute::core
