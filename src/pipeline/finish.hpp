#pragma once

#include "request/request.hpp"

namespace warmroute::pipeline {

// Ends the lease, sends the gateway's own answer or problem if there is one, and logs the request.
Task<> finish(Request& request);

}  // namespace warmroute::pipeline
