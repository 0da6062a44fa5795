#pragma once

#include <algorithm>

#include "core/fleet/load.hpp"

namespace warmroute::core {

// How long KV cache takes from one replica to another. A measurement lapses, or one bad spell would end all transfers
// and with them the chance to learn better.
class TransferTime {
 public:
  // What any transfer costs, as bytes of prompt.
  static constexpr double fixed_bytes = 20'000;

  void measure(double prompt_bytes, double seconds, Time now) {
    pace_.measure(prompt_bytes + fixed_bytes, from_seconds(std::max(seconds, seconds_min)), now);
    // The first includes the replicas' handshake.
    samples_ = now < known_until_ ? samples_ + 1 : 1;
    if (samples_ == 1) pace_ = {};
    known_until_ = now + lifetime;
  }

  // 0 unless it has been measured.
  [[nodiscard]] double measured_bytes_per_second(Time now) const {
    return now < known_until_ && samples_ >= samples_min ? pace_.last_per_second().value_or(0) : 0;
  }

  [[nodiscard]] double bytes_per_second(double prefill_work_per_second, Time now) const {
    const double measured = measured_bytes_per_second(now);
    return measured > 0 ? measured : assumed_speedup * prefill_work_per_second;
  }

  [[nodiscard]] double seconds(double prompt_bytes, double prefill_work_per_second, Time now) const {
    return (prompt_bytes + fixed_bytes) / bytes_per_second(prefill_work_per_second, now);
  }

 private:
  static constexpr double assumed_speedup = 50;  // hopeful, so that transfers are tried
  static constexpr double seconds_min = 0.001;
  static constexpr std::uint64_t samples_min = 4;
  static constexpr Duration lifetime = 1min;

  Pace pace_;
  std::uint64_t samples_ = 0;
  Time known_until_;
};

}  // namespace warmroute::core
