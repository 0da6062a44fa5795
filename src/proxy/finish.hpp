#pragma once

#include "proxy/request.hpp"

namespace warmroute::proxy {

// Ends the lease, sends the gateway's own answer or problem if there is one, and logs the request.
net::Task<> finish(Request& request);

}  // namespace warmroute::proxy
