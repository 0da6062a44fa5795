#pragma once

#include <functional>

#include "lab/sim/report.hpp"

namespace warmroute::sim {

// Both searches take the SLO to be, on the whole, easier to meet with less load for each replica.

// To 1%, between a 50th of `first_rate` and 50 times it.
Goodput find_goodput(double first_rate, const std::function<double(double rate)>& attainment_at);

// Up to 16 times `first_replicas`.
Sizing find_fewest_replicas(std::uint32_t first_replicas, const std::function<double(std::uint32_t)>& attainment_with);

}  // namespace warmroute::sim
