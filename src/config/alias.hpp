#pragma once

#include <string>
#include <vector>

namespace warmroute::config {

struct AliasTarget {
  std::string model;  // either of these two may be empty
  std::string pool;
  double weight = 1;

  bool operator==(const AliasTarget&) const = default;
};

struct Alias {
  std::string name;
  std::vector<AliasTarget> targets;

  bool operator==(const Alias&) const = default;
};

}  // namespace warmroute::config
