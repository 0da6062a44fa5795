#pragma once

#include <cstdint>

#include "base/hash.hpp"

namespace warmroute {

// Seeded random numbers. Unlike <random>'s distributions, they are the same with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(scramble(seed)) {}

  std::uint64_t next() { return scramble(state_ += 0x9e3779b97f4a7c15U); }

  // In [0, bound).
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }

  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

 private:
  std::uint64_t state_;
};

}  // namespace warmroute
