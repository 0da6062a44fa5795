#pragma once

#include <string_view>

namespace warmroute {

std::string_view version();

}  // namespace warmroute
