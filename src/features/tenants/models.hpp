#pragma once

#include <optional>
#include <string_view>

#include "apis/call.hpp"

namespace warmroute::features {

// What a limited tenant gets in place of `choice`. Some engines serve any name, so the name alone settles nothing.
apis::PoolChoice within_limits(apis::PoolChoice choice, std::string_view model, const config::Tenant& tenant,
                               const runtime::Directory& directory);

}  // namespace warmroute::features
