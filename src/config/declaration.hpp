#pragma once

#include "config/schema.hpp"
#include "config/settings.hpp"

namespace warmroute::config {

// Every option there is.
const Type<Settings>& declaration();

}  // namespace warmroute::config
