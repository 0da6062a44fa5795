#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "core/saved_index.hpp"

// A line that names the format and its version, a checksum, and each pool's estimates as little-endian 64-bit words.
namespace warmroute::app {

std::string encode_state(const std::vector<core::SavedIndex>& pools);
Result<std::vector<core::SavedIndex>> decode_state(std::string_view bytes);

}  // namespace warmroute::app
