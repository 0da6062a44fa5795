#pragma once

#include "config/schema.hpp"
#include "config/shared_state.hpp"

namespace warmroute::config {

Type<SharedState> shared_state();

}  // namespace warmroute::config
