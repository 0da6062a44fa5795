#pragma once

#include <string>

#include "base/result.hpp"

namespace warmroute::config {

// A small file as UTF-8 with "\n" line ends and no byte order mark, however an editor saved it.
Result<std::string> read_text_file(const std::string& path);

}  // namespace warmroute::config
