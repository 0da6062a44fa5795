#pragma once

#include <set>
#include <string>

#include "app/admin_client.hpp"
#include "lab/sim/study.hpp"

namespace warmroute::app {

// Gives the fleet what a running gateway has measured of one pool, but for the flags that were `given`. It prints what
// it has taken. `pool` may be empty where there is one.
Result<> model_on_gateway(sim::FleetShape& fleet, const AdminFlags& admin, const std::string& pool,
                          const std::set<std::string>& given);

}  // namespace warmroute::app
