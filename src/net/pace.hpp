#pragma once

#include <cstddef>

#include "base/time.hpp"

namespace warmroute::net {

// How an upload gets on. A trickle is no progress, or it could keep a large body in memory for ever. When memory is
// short, it takes more.
class Pace {
 public:
  static constexpr Duration look_interval = 250ms;

  explicit Pace(Duration patience) : patience_(patience) {}

  Pace& at(std::size_t received_bytes) {
    const Time now = Clock::now();
    some_.note(received_bytes, 1000, now);
    brisk_.note(received_bytes, 16, now);
    return *this;
  }
  // The time that it waited for room is not its sender's fault.
  void restart() { some_ = brisk_ = {}; }

  [[nodiscard]] Time deadline() const { return some_.at + patience_; }
  [[nodiscard]] bool is_stalled(Time now) const { return now - brisk_.at >= 1s; }

 private:
  // When a body last grew by a given part of itself.
  struct Growth {
    void note(std::size_t bytes, std::size_t part, Time now) {
      if (bytes < next_bytes) return;
      next_bytes = bytes + (bytes / part) + 1;
      at = now;
    }

    std::size_t next_bytes = 0;
    Time at;
  };

  Duration patience_;
  Growth some_;
  Growth brisk_;
};

}  // namespace warmroute::net
