#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

// The log for people, on standard error. This front keeps spdlog's headers out of other files.
namespace warmroute::telemetry {

enum class Level : std::uint8_t { debug, info, warning, error };

// From now on no line waits for its reader.
void start_log(Level lowest);
std::uint64_t dropped_log_lines();

// Control characters are escaped, so that no text from outside can forge a line.
void log_line(Level level, std::string_view line);

template <class... Arguments>
void log(Level level, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  log_line(level, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace warmroute::telemetry
