#pragma once

#include <algorithm>
#include <cstdint>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::core {

// The attempts on one replica that did no work.
class WorkRecord {
 public:
  void sent(Time now) {
    last_sent_ = now;
    if (surviving_since_ == never) surviving_since_ = now;
  }

  void progressed() { fruitless_ = 0; }

  void served() {
    fruitless_ = blamed_ = 0;
    losses_ *= loss_memory;
    surviving_since_ = Time::min();
    failed_prefix_ = 0;
  }

  // At once, long before a sibling's answer says whose fault it was.
  void did_no_work() {
    ++fruitless_;
    surviving_since_ = never;
  }

  // One of these three follows, or none.
  void excuse() { fruitless_ -= std::min(fruitless_, 1U); }
  void blame() { ++blamed_; }
  // A refusal is forgiven by the next reply. Other losses fade, so that failing half of the time shows too.
  void lose(bool refused, Hash held_prefix, Time now) {
    if (losses_ < 1 && fruitless_ <= 1) losing_since_ = now;
    if (!refused) losses_ = std::min(losses_ + 1, failures_to_eject + 1.0);
    last_loss_ = now;
    failed_prefix_ = held_prefix;
  }

  // Until a request that came after its last failure has been served, or has lasted a while.
  [[nodiscard]] bool in_doubt(Time now) const {
    return (fruitless_ >= failures_to_doubt || known_to_fail()) && surviving_since_ > now - survival;
  }
  // Its siblings keep serving what it fails.
  [[nodiscard]] bool is_outlier() const { return blamed_ >= failures_to_doubt; }
  [[nodiscard]] bool known_to_fail() const { return is_outlier() || losses_ >= failures_to_doubt; }
  [[nodiscard]] bool blamed_enough() const { return blamed_ >= failures_to_eject; }
  [[nodiscard]] bool lost_enough() const { return losses_ >= failures_to_eject || fruitless_ >= failures_to_eject; }

  [[nodiscard]] std::uint32_t fruitless() const { return fruitless_; }
  [[nodiscard]] Time last_sent() const { return last_sent_; }
  [[nodiscard]] Time losing_since() const { return losing_since_; }
  [[nodiscard]] Time last_loss() const { return last_loss_; }
  // Where what it held of the last lost prompt ended, or 0.
  [[nodiscard]] Hash failed_prefix() const { return failed_prefix_; }

 private:
  static constexpr std::uint32_t failures_to_doubt = 3;
  static constexpr std::uint32_t failures_to_eject = 5;
  static constexpr double loss_memory = 0.9;
  static constexpr Duration survival = 2s;

  std::uint32_t fruitless_ = 0;  // since its last sign of work, less those that were the request's fault
  std::uint32_t blamed_ = 0;     // since its last whole reply
  double losses_ = 0;
  Time surviving_since_ = Time::min();
  Time last_sent_;
  Time losing_since_;
  Time last_loss_ = Time::min();
  Hash failed_prefix_ = 0;
};

}  // namespace warmroute::core
