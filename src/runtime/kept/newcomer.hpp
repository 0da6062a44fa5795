#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "config/settings.hpp"

namespace warmroute::runtime {

// A replica that is added through the admin port.
struct Newcomer {
  static constexpr std::chrono::hours lease_max{24};

  std::string pool;  // empty for the only one
  config::Backend backend;
  std::optional<Duration> lease;
};

// From the body of that call.
Result<Newcomer> read_newcomer(std::string_view body);
// One line, which reads as the same again.
std::string to_string(const Newcomer& newcomer);

}  // namespace warmroute::runtime
