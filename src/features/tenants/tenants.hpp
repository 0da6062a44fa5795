#pragma once

#include <memory>
#include <optional>

#include "features/tenants/salt_mask.hpp"
#include "request/request.hpp"

// What happens to a tenant's request, in this order. Without a tenant each does nothing.
namespace warmroute::features {

// The salt joins the body's edits before the fingerprint, so that the index, warming and KV events see what the engine
// does.
Task<bool> screen_for_tenant(Request& request);

// In its place, for a WebSocket: the handshake, and then each message, which must be padded.
bool screen_handshake(Request& request);
std::optional<wire::Problem> screen_message(const Request& request, std::string_view text);
void mark_as_tenants(Request& request);

bool within_cap(Request& request);

// The call's choice, among the pools that have the tenant's models and can isolate it.
apis::PoolChoice choose_pool(const Request& request, Fingerprint& prompt, apis::Pools except = {});

// Confines the prompt to the pool's replicas that can isolate it. False if there are none.
bool keep_apart(Request& request, const pool::Pool& pool);

// Forbids reuse to engines that have no salt, and withholds the salt from those that must not be sent one.
void isolate(const Request& request, const pool::Pool& pool, prompt::EditedBody& body);

// Whether the leased replica's kind or models have changed, and no snapshot shows that yet. The request must wait for
// one.
bool lacks_replicas_list(const Request& request);

// False if the leased replica joined or got the model after those two steps, and needs more than they did.
bool is_still_apart(const Request& request);

// For an engine's error.
Task<std::unique_ptr<SaltMask>> salt_mask_for(const Request& request);

// For the gateway's own call with tenants' text: the replicas that isolate it, or an empty list for all, or nothing.
std::optional<std::vector<Hash>> isolating_replicas(const pool::Pool& pool, std::string_view model,
                                                    std::string_view path, const runtime::Snapshot& snapshot);

}  // namespace warmroute::features
