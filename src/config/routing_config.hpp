#pragma once

#include "base/policy_settings.hpp"
#include "config/schema.hpp"

namespace warmroute::config {

// SageMaker's RoutingConfig block, as it is written there.
Type<PolicySettings> routing_config();

}  // namespace warmroute::config
