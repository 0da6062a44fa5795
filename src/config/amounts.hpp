#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.hpp"

// Durations and sizes as people write them. An error's message is empty unless there is more to say than the usual
// form.
namespace warmroute::config {

Result<std::uint64_t> parse_milliseconds(std::string_view text);  // 250ms, 1.5s, 1h30m, 2 min
Result<std::uint64_t> parse_bytes(std::string_view text);         // 512B, 16KB, 2Gi, 1.5 GiB

// In the largest unit that gives a whole number.
std::string show_milliseconds(std::uint64_t count);
std::string show_bytes(std::uint64_t count);

}  // namespace warmroute::config
