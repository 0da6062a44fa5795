#pragma once

#include <cstddef>
#include <cstdint>

namespace warmroute::analyze {

enum class Fault : std::uint8_t {
  timestamp,
  uuid,
  user_name,
  value,
  reordered_tools,
  reordered_documents,
  reordered_keys,
  trimmed_history,
};

constexpr bool is_value(Fault fault) { return fault <= Fault::value; }

// A difference between a prompt and an earlier one, behind which they are equal again.
struct Break {
  Fault fault = Fault::value;
  std::size_t start = 0;
  std::size_t end = 0;
  std::size_t earlier_start = 0;
  std::size_t earlier_end = 0;
};

}  // namespace warmroute::analyze
