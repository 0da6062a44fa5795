#pragma once

#include <cmath>

#include "base/hash.hpp"

namespace warmroute {

// Weighted rendezvous hashing: the choice of least rank wins, so a change of weights moves as few keys as it can.
inline double rendezvous_rank(Hash key, Hash choice, double weight) {
  const double uniform = std::ldexp(static_cast<double>((chain(key, choice) >> 12U) + 1), -52);
  return -std::log(uniform) / weight;
}

}  // namespace warmroute
