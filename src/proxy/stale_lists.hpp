#pragma once

#include "proxy/request.hpp"

// Model lists are a probe old, and an adapter that an engine finds on demand is in none.
namespace warmroute::proxy {

// For a request that has been given no pool. True if its model has turned up, and it may choose again.
net::Task<bool> look_for_model(Request& request);

// Whether a replica's refusal may mean that it has dropped an adapter, or one model of several.
bool may_have_dropped_model(const Request& request, unsigned status);

// So that the next attempt goes where the model is now.
net::Task<> await_fresh_lists(Request& request);

}  // namespace warmroute::proxy
