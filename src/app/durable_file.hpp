#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

// These wait for the disk, so they are not for a loop.
namespace warmroute::app {

Error file_error();  // from errno

bool write_all(int descriptor, std::string_view bytes);
// A crash leaves the old file or the new one, whole. Only its owner may read it.
Result<> replace_file(const std::string& path, std::string_view bytes);

}  // namespace warmroute::app
