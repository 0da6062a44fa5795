#pragma once

#include "base/time.hpp"

namespace warmroute {

// What a pool promises to the requests that it accepts. Zero promises nothing.
struct ServiceLevel {
  Duration first_token{};
  Duration per_token{};

  [[nodiscard]] bool is_set() const { return *this != ServiceLevel(); }
  bool operator==(const ServiceLevel&) const = default;
};

}  // namespace warmroute
