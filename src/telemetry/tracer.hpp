#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "wire/otlp.hpp"

namespace warmroute::telemetry {

struct Sampling {
  double ratio = 1;
  bool follows_parent = true;
};

// Ended spans on their way to a collector. Any thread may call it.
class Tracer {
 public:
  Tracer(Sampling how, std::size_t spans_max) : sampling(how), spans_max_(spans_max) {}

  void add(wire::Span span) {
    const std::scoped_lock lock(mutex_);
    if (spans_.size() < spans_max_) {
      spans_.push_back(std::move(span));
    } else {
      ++lost_;
    }
  }

  std::vector<wire::Span> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(spans_, {});
  }

  // `trouble` is empty if they have arrived.
  void note_sent(std::size_t spans, std::string trouble) {
    const std::scoped_lock lock(mutex_);
    if (!trouble.empty()) lost_ += spans;
    trouble_ = std::move(trouble);
  }

  [[nodiscard]] std::string trouble() const {
    const std::scoped_lock lock(mutex_);
    return trouble_;
  }

  [[nodiscard]] std::uint64_t lost() const {
    const std::scoped_lock lock(mutex_);
    return lost_;
  }

  const Sampling sampling;

 private:
  const std::size_t spans_max_;
  mutable std::mutex mutex_;
  std::vector<wire::Span> spans_;
  std::uint64_t lost_ = 0;
  std::string trouble_;
};

}  // namespace warmroute::telemetry
