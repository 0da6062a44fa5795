#pragma once

#include <string>
#include <vector>

#include "config/settings.hpp"

namespace warmroute::app {

// Where tenants' caches would not be separate. With `probe`, it asks each backend what engine it is.
std::vector<std::string> isolation_warnings(const config::Settings& settings, bool probe);

}  // namespace warmroute::app
