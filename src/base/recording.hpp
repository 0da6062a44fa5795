#pragma once

#include <cstdint>
#include <string_view>

namespace warmroute {

// The first line of a file that `serve --record` writes gives the format's version under this key.
inline constexpr std::string_view recording_key = "warmroute_trace";
inline constexpr std::uint32_t recording_version = 1;

}  // namespace warmroute
