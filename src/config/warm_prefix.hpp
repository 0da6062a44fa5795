#pragma once

#include <string>

#include "config/schema.hpp"

namespace warmroute::config {

// Written as a request's body, and read as its JSON.
Type<std::string> warm_prefix();

}  // namespace warmroute::config
