#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace warmroute::sim {

// What a user may say of a trace, where the file does not show it.
struct TraceReading {
  enum class Turns : std::uint8_t { automatic, whole, added };
  enum class Times : std::uint8_t { automatic, milliseconds, seconds };

  Turns turns = Turns::automatic;  // what a session's later lines hold
  Times times = Times::automatic;
};

inline constexpr std::array<std::string_view, 3> trace_turns_names{"auto", "whole", "added"};
inline constexpr std::array<std::string_view, 3> trace_times_names{"auto", "ms", "s"};

}  // namespace warmroute::sim
