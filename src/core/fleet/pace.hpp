#pragma once

#include <optional>

#include "base/time.hpp"

namespace warmroute::core {

// A recent rate of work. It lapses, so that a replica that was shunned for being slow gets another chance.
class Pace {
 public:
  void measure(double work, Duration time, Time now) {
    const double kept = now - measured_at_ < lifetime ? memory : 0;
    work_ = (work_ * kept) + work;
    seconds_ = (seconds_ * kept) + to_seconds(time);
    count_ = (count_ * kept) + 1;
    measured_at_ = now;
    rate_ = seconds_ > 0 ? work_ / seconds_ : 0;
    mean_work_ = work_ / count_;
    trusted_until_ = count_ >= count_min && seconds_ >= seconds_min ? now + lifetime : Time();
  }

  // However old.
  [[nodiscard]] std::optional<double> last_per_second() const {
    return rate_ > 0 ? std::optional(rate_) : std::nullopt;
  }
  // 0 unless there are enough recent measurements to compare replicas by.
  [[nodiscard]] double per_second(Time now) const { return now < trusted_until_ ? rate_ : 0; }
  [[nodiscard]] double mean_work() const { return mean_work_; }

 private:
  static constexpr double memory = 0.95;
  static constexpr double count_min = 4;
  static constexpr double seconds_min = 0.5;  // less is mostly the jitter of networks and schedulers
  static constexpr Duration lifetime = 2min;

  double rate_ = 0;
  double mean_work_ = 0;
  Time trusted_until_;
  double work_ = 0;
  double seconds_ = 0;
  double count_ = 0;
  Time measured_at_;
};

}  // namespace warmroute::core
