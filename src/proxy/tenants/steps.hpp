#pragma once

#include <memory>
#include <optional>

#include "proxy/request.hpp"
#include "proxy/tenants/salt_mask.hpp"

// What happens to a tenant's request, in this order. Without a tenant each does nothing.
namespace warmroute::proxy {

// The salt goes in for good, before the fingerprint, so that the index, warming and KV events see what the engine does.
bool screen_for_tenant(Request& request);

bool within_cap(Request& request);

// For a pool whose engines must not be sent one.
std::optional<prompt::Splice> withholding_salt(const Request& request, const runtime::Pool& pool);

// For an engine's error.
std::unique_ptr<SaltMask> salt_mask_for(const Request& request);

}  // namespace warmroute::proxy
