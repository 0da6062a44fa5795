#pragma once

#include "proxy/request.hpp"

// A new connection may lead to a new process, with another model than the one that was probed.
namespace warmroute::proxy {

// Whether probes could have missed that on the leased replica.
bool may_have_changed(const Request& request);

// Asks it. False only if its list shows that another model would answer.
net::Task<bool> still_serves(const Request& request);

}  // namespace warmroute::proxy
