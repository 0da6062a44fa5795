#pragma once

#include <set>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::pool {

// A replica's model list, as it was shown to a client's key. It stays out of the directory, which anybody may read.
struct PrivateList {
  std::set<Hash> names;         // aliases included; empty if the replica has no list
  std::set<Hash> former_names;  // of its earlier lists
  Hash sole_model = 0;          // 0 unless it lists exactly one
  Time good_until;
  bool is_down = false;  // and its last list stands for it until it is back

  [[nodiscard]] bool holds(Time now) const { return is_down || now < good_until; }
};

}  // namespace warmroute::pool
