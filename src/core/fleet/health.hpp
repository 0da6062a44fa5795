#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace warmroute::core {

enum class Probe : std::uint8_t { passed, failed, unreachable };

// Whether one replica should get requests, by its probes and by what became of real ones.
class Health {
 public:
  void probed(Probe probe, Time now);
  // A first token is a sign of life and ends a trial. Only a whole reply clears the record of failures.
  void progressed(Time now);
  void served(Time now);
  void could_not_connect();
  void failed(Time now);
  // Ejects the replica until it shows a sign of life.
  void hangs(Time now);

  [[nodiscard]] bool alive(Time now) const { return probe_passed_ || now < alive_until_; }
  [[nodiscard]] bool ejected(Time now) const { return hung_ || now < ejected_until_; }
  [[nodiscard]] bool usable(Time now) const { return alive(now) && !ejected(now); }
  // Back from an ejection and not yet proven: it gets one request at a time.
  [[nodiscard]] bool on_trial() const { return on_trial_; }
  [[nodiscard]] bool hung() const { return hung_; }
  [[nodiscard]] std::uint32_t ejections() const { return ejections_; }
  // For how long probes have failed with no progress on any request.
  [[nodiscard]] Duration lifeless_for(Time now) const {
    return lifeless_since_ == never ? Duration::zero() : now - lifeless_since_;
  }

 private:
  void eject(Time now);

  bool hung_ = false;
  bool on_trial_ = false;
  Time lifeless_since_ = never;
  std::uint32_t ejections_ = 0;
  bool probe_passed_ = false;
  Time alive_until_ = Time::min();
  Time ejected_until_ = Time::min();
  std::uint32_t failures_in_a_row_ = 0;
  std::uint32_t ejections_in_a_row_ = 0;
};

}  // namespace warmroute::core
