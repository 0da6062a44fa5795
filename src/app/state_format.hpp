#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "core/beliefs.hpp"

// A line that names the format and its version, a checksum, and each pool's beliefs as little-endian 64-bit words.
namespace warmroute::app {

std::string encode_state(const std::vector<core::Beliefs>& pools);
Result<std::vector<core::Beliefs>> decode_state(std::string_view bytes);

}  // namespace warmroute::app
