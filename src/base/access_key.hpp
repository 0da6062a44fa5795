#pragma once

#include <string>

namespace warmroute {

// A pair of AWS credentials.
struct AccessKey {
  std::string id;
  std::string secret;

  bool operator==(const AccessKey&) const = default;
};

}  // namespace warmroute
