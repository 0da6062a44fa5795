#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "apis/call.hpp"

namespace warmroute::features {

// Whether an engine may run its model for the request.
bool computes(const net::Head& request, const apis::Route& route);

// Refuses a tenant's request that could get round its limits. Otherwise gives the edit that salts it, if it needs one.
// The body must be padded.
Result<std::optional<prompt::Splice>, wire::Problem> screen(const net::Head& request, const apis::Route& route,
                                                            std::string_view body, const config::Tenant& tenant,
                                                            std::span<const std::string> allow_paths);

// Marks the fingerprint of a screened body as the tenant's.
void assign(Fingerprint& prompt, prompt::Api api, const config::Tenant& tenant);

}  // namespace warmroute::features
