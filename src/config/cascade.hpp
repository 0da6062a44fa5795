#pragma once

#include <string>
#include <string_view>

namespace warmroute::config {

// A request names a cascade as its model, after this.
inline constexpr std::string_view cascade_prefix = "cascade:";

struct Cascade {
  std::string name;
  std::string small_model;
  std::string large_model;
  double mean_logprob_min = 0;

  bool operator==(const Cascade&) const = default;
};

}  // namespace warmroute::config
