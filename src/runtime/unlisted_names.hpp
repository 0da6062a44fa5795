#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::runtime {

// Names that no replica lists, and that were forwarded while they could only mean one model. Any thread may call it.
class UnlistedNames {
 public:
  void note(std::string_view name, std::string_view model, Time now);
  [[nodiscard]] bool has_meant(std::string_view name, std::string_view model) const;
  // Empty unless one has been forwarded lately.
  [[nodiscard]] std::string_view warning(Time now) const;

 private:
  std::array<std::atomic<Hash>, 4096> meanings_{};  // a newer one may take an older one's place
  std::atomic<Time> warn_until_{Time()};
};

}  // namespace warmroute::runtime
