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

// Confines the prompt to the pool's replicas that can isolate it. False if there are none.
bool keep_apart(Request& request, const runtime::Pool& pool);

// Forbids reuse to engines that have no salt, and withholds the salt from those that must not be sent one.
std::optional<prompt::Splice> isolating_edit(const Request& request, const runtime::Pool& pool);

// False if the leased replica joined after those two steps, and needs more than they did.
bool is_still_apart(const Request& request);

// For an engine's error.
std::unique_ptr<SaltMask> salt_mask_for(const Request& request);

}  // namespace warmroute::proxy
