#pragma once

#include "pipeline/intake.hpp"
#include "pipeline/upstream.hpp"

namespace warmroute::pipeline {

// A request's whole way, from its head to its log line.
Task<> serve(Request& request, Front& front, Upstream& upstream);

// In its place, for a head that could not be read or used.
Task<> refuse(Request& request, net::Fault fault);
Task<> refuse(Request& request, wire::Problem problem);

}  // namespace warmroute::pipeline
