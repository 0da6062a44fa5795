#pragma once

#include "proxy/request.hpp"

// Whom a pool's key serves. The pools that these close are never chosen for the request.
namespace warmroute::proxy {

// From the head: the pools with a key that the client may not use.
void close_locked_pools(Request& request);
// Once the route is known: the pools whose engines want a key, and would not check it there.
void close_unguarded_pools(Request& request);
// Before admission: keeps a request on such a path from replicas of which no probe has told yet. False if none is left.
bool keep_to_guarded(Request& request, const runtime::Pool& pool);

// False, and the request has failed, if it can go to no pool.
bool has_open_pool(Request& request);
// Likewise if it names a router or a cascade with a model in closed pools, since leaving that out would change the
// answer unnoticed.
bool may_use_all_models(Request& request);

// Whether the gateway itself has found that the client may use the replica that it was given, and the pool's key.
bool is_vouched_for(const Request& request);

}  // namespace warmroute::proxy
