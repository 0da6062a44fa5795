#pragma once

#include "request/request.hpp"

// Whom a pool's key serves, and what others may learn. The pools that are closed are never chosen for the request.
namespace warmroute::features {

// From the head: the pools with a key that the client may not use.
void close_locked_pools(Request& request);
// Once the route is known: the pools whose engines want a key, and would not check it there.
void close_unguarded_pools(Request& request);
// Before admission: keeps a request on such a path from replicas of which no probe has told yet. False if none is left.
bool keep_to_guarded(Request& request, const pool::Pool& pool);

// False, and the request has failed, if it can go to no pool.
bool has_open_pool(Request& request);
// Likewise if it names a router or a cascade with a model in closed pools, since leaving that out would change the
// answer unnoticed.
bool may_use_all_models(Request& request);

// Whether the gateway itself has found that the client may use the replica that it was given, and the pool's key.
bool is_vouched_for(const Request& request);

// Where a request was sent, and why, tells whether its prompt is cached. So these lines leave that out for a client
// whose key may be wrong. `reply` is the replica's.
void append_own_fields(Request& request, std::string& lines, const net::Head* reply = nullptr);
// Likewise takes replicas' names out of the request's problem.
void hide_replicas_if_unverified(Request& request);

// Both fronts pass the fields of such a reply through `without_own_fields`, whichever feature or gateway added them.
// SageMaker's 424 may wrap a refusal.
constexpr bool may_refuse_credentials(unsigned status) { return status == 401 || status == 403 || status == 424; }
std::string without_own_fields(std::string_view lines);

}  // namespace warmroute::features
