#pragma once

#include <string_view>

#include "admin/replica_calls.hpp"

namespace warmroute::admin {

bool is_warm_call(std::string_view path);

// Lists, declares or withdraws the prefixes that a pool keeps warm. `pool_name` may be empty where there is one pool.
JsonReply warm_call(const net::Head& request, std::string_view pool_name, std::string_view body,
                    const runtime::Runtime& runtime);

}  // namespace warmroute::admin
