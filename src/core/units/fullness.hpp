#pragma once

#include <cstdint>

#include "base/engine_report.hpp"
#include "core/fleet/load.hpp"

namespace warmroute::core {

// Whether one replica has all the work that it needs. More would only wait in the engine, where no share counts.
class Fullness {
 public:
  enum class Level : std::uint8_t {
    room,
    full,      // while another replica has room, this one may still get what it has cached
    overfull,  // not even that
  };

  void read_report(const EngineReport& report, const Load& load, Duration prefill_max, Time now);
  // A request whose reply will not show when its prefill ends.
  void add_plain(double prefill_seconds, const Load& load, Duration prefill_max, bool yields, Time now);
  // The engine has answered 429 or 503. It would otherwise always have room, and swallow the queue.
  void turned_away(Time now);

  [[nodiscard]] Level level(const Load& load, Duration prefill_max, Time now) const;

 private:
  [[nodiscard]] double plain_seconds(Time now) const;

  Time plain_ends_at_;
  double plain_speed_ = 1;     // corrects the measured rate by the engine's queue
  bool plain_filled_ = false;  // since the last report, as is the next
  bool plain_yields_ = false;
  double requests_max_ = 0;  // what the engine has shown that it can run
  Time limited_until_;
  Time resting_until_;
  std::uint32_t slots_ = 0;
};

}  // namespace warmroute::core
