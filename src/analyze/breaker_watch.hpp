#pragma once

#include <deque>
#include <string>

#include "analyze/outline.hpp"

namespace warmroute::analyze {

// Finds, from samples of live traffic, a text that keeps differing early in prompts that are otherwise equal. It keeps
// only hashes, and at most a megabyte of them.
class BreakerWatch {
 public:
  static constexpr std::size_t samples_max = 16;
  static constexpr std::size_t phrases_max = 2048;
  static constexpr std::size_t sections_max = 256;

  void add(const Outline& whole);

  // Such as "messages[0].content"; empty while there is none.
  [[nodiscard]] const std::string& place() const { return place_; }

 private:
  struct Sample {
    Outline outline;
    std::string broken_at;
  };

  [[nodiscard]] std::string broken_at(const Outline& outline) const;

  std::deque<Sample> samples_;
  std::string place_;
};

}  // namespace warmroute::analyze
