#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include <utility>
#include "base/time.hpp"

namespace warmroute::runtime {

// Request bodies on their way to an operator who has asked for some. Any thread may call it.
class Capture {
 public:
  static constexpr std::size_t body_bytes_max = std::size_t{8} << 20U;
  static constexpr std::size_t waiting_bytes_max = std::size_t{32} << 20U;
  // So that no prompt stays in memory for a caller who has gone.
  static constexpr Duration unfetched_life = 30s;

  struct Lines {
    std::string text;
    std::uint64_t left_out = 0;
    bool are_last = true;
  };

  // False if another capture is running.
  bool begin(std::uint64_t requests) {
    const std::scoped_lock lock(mutex_);
    if (Clock::now() < ends_at_) return false;
    lines_ = {};
    wanted_ = requests;
    ends_at_ = Clock::now() + unfetched_life;
    return true;
  }

  [[nodiscard]] bool wants_more() const { return wanted_.load(std::memory_order_relaxed) > 0; }

  // An empty line stands for one that is too large.
  void add(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    if (wanted_ == 0) return;
    if (line.empty() || lines_.text.size() + line.size() > waiting_bytes_max) {
      ++lines_.left_out;
      return;
    }
    lines_.text.append(line) += '\n';
    --wanted_;
  }

  // What has come since the last call.
  Lines take(bool ends) {
    const std::scoped_lock lock(mutex_);
    if (ends) wanted_ = 0;
    lines_.are_last = wanted_ == 0;
    ends_at_ = lines_.are_last ? Time() : Clock::now() + unfetched_life;
    return std::exchange(lines_, {});
  }

  // Now and then.
  void expire() {
    const std::scoped_lock lock(mutex_);
    if (Clock::now() < ends_at_) return;
    wanted_ = 0;
    std::string().swap(lines_.text);
  }

 private:
  std::mutex mutex_;
  std::atomic<std::uint64_t> wanted_ = 0;
  Lines lines_;
  Time ends_at_;
};

}  // namespace warmroute::runtime
