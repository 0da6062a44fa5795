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

  void progressed() { fruitless_ = refusals_ = 0; }

  // A request that was sent before the last failure says nothing of the replica as it is now.
  void wrote(Time sent_at) {
    if (sent_at < last_failure_) return;
    sound_ = true;
    silences_ = 0;
  }

  void stayed_silent(Time now) {
    sound_ = false;
    last_failure_ = now;
    ++silences_;
  }

  void served() {
    fruitless_ = blamed_ = 0;
    losses_ *= loss_memory;
    surviving_since_ = Time::min();
    failed_prefix_ = 0;
  }

  // At once, long before a sibling's answer says whose fault it was.
  void did_no_work(Time now) {
    ++fruitless_;
    sound_ = false;
    last_failure_ = now;
    surviving_since_ = never;
  }

  // One of these three follows, or none.
  void excuse() {
    fruitless_ -= std::min(fruitless_, 1U);
    silences_ = 0;
  }
  void blame() { ++blamed_; }
  // A refusal is forgiven by the next reply. Other losses fade, so that failing half of the time shows too.
  // Requests that were lost side by side may be one client's burst, and only make it suspect.
  void lose(bool refused, Hash held_prefix, Time sent_at, Time now) {
    if (losses_ < 1 && refusals_ == 0) losing_since_ = now;
    const bool in_turn = sent_at >= last_loss_;
    const double most = in_turn ? failures_to_eject + 1.0 : std::max<double>(losses_, failures_to_suspect);
    if (!refused) losses_ = std::min(losses_ + 1, most);
    if (refused && in_turn) ++refusals_;
    last_loss_ = now;
    failed_prefix_ = held_prefix;
  }

  // Until a request that came after its last failure has been served, or has lasted a while.
  [[nodiscard]] bool is_suspect(Time now) const {
    return (fruitless_ >= failures_to_suspect || known_to_fail()) && surviving_since_ > now - survival;
  }
  // Its siblings keep serving what it fails.
  [[nodiscard]] bool is_outlier() const { return blamed_ >= failures_to_suspect; }
  [[nodiscard]] bool known_to_fail() const { return is_outlier() || losses_ >= failures_to_suspect; }
  [[nodiscard]] bool blamed_enough() const { return blamed_ >= failures_to_eject; }
  [[nodiscard]] bool lost_enough() const { return losses_ >= failures_to_eject || refusals_ >= failures_to_eject; }

  // It has written, and neither failed nor stayed silent since.
  [[nodiscard]] bool sound() const { return sound_; }
  [[nodiscard]] bool silence_is_habit() const { return silences_ >= failures_to_suspect; }

  [[nodiscard]] std::uint32_t fruitless() const { return fruitless_; }
  [[nodiscard]] Time last_sent() const { return last_sent_; }
  [[nodiscard]] Time losing_since() const { return losing_since_; }
  [[nodiscard]] Time last_loss() const { return last_loss_; }
  // Where what it held of the last lost prompt ended, or 0.
  [[nodiscard]] Hash failed_prefix() const { return failed_prefix_; }

 private:
  static constexpr std::uint32_t failures_to_suspect = 3;
  static constexpr std::uint32_t failures_to_eject = 5;
  static constexpr double loss_memory = 0.9;
  static constexpr Duration survival = 2s;

  std::uint32_t fruitless_ = 0;  // since its last sign of work, less those that were the request's fault
  std::uint32_t blamed_ = 0;     // since its last whole reply
  std::uint32_t refusals_ = 0;   // that no sibling was asked about, since its last sign of work
  std::uint32_t silences_ = 0;   // in a row
  bool sound_ = false;
  double losses_ = 0;
  Time last_failure_ = Time::min();
  Time surviving_since_ = Time::min();
  Time last_sent_;
  Time losing_since_;
  Time last_loss_ = Time::min();
  Hash failed_prefix_ = 0;
};

}  // namespace warmroute::core
