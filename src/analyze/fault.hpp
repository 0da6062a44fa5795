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
  rewritten_history,
  summarised_history,
  passage,
};

constexpr bool is_value(Fault fault) { return fault <= Fault::value; }
constexpr bool is_of_history(Fault fault) {
  return fault >= Fault::trimmed_history && fault <= Fault::summarised_history;
}

// A difference between a prompt and an earlier one, behind which they are equal again.
struct Break {
  Fault fault = Fault::value;
  std::size_t start = 0;
  std::size_t end = 0;
  std::size_t earlier_start = 0;
  std::size_t earlier_end = 0;
  std::uint64_t template_hash = 0;  // of the text behind a passage, where only that shows it to be one
};

}  // namespace warmroute::analyze
