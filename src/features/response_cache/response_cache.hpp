#pragma once

#include "request/request.hpp"

namespace warmroute::features {

// Gives a request its answer from the pool's response cache: whole, or as a derived request writes it. False if the
// request must go to a replica by itself.
Task<bool> answer_from_cache(Request& request, pool::Pool& pool, ServeDerived serve);

}  // namespace warmroute::features
