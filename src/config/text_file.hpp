#pragma once

#include <string>

#include "base/result.hpp"

namespace warmroute::config {

// Its bytes, without the byte order mark of UTF-8.
Result<std::string> read_small_file(const std::string& path);

// The same, for a file that must be UTF-8.
Result<std::string> read_text_file(const std::string& path);

}  // namespace warmroute::config
