#pragma once

#include <optional>
#include <string_view>

#include "proxy/call.hpp"

namespace warmroute::proxy {

[[nodiscard]] inline bool is_limited(const config::Tenant* tenant) {
  return tenant != nullptr && !tenant->models.empty();
}

// The same for a model that is not the tenant's as for one that does not exist.
wire::Problem model_out_of_reach(std::string_view model, const config::Tenant& tenant);

// What a limited tenant gets in place of `choice`. Some engines serve any name, so the name alone settles nothing.
Call::PoolChoice within_limits(Call::PoolChoice choice, std::string_view model, const config::Tenant& tenant,
                               const runtime::Directory& directory);

}  // namespace warmroute::proxy
