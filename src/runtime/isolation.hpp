#pragma once

#include <span>
#include <string>

#include "config/settings.hpp"
#include "runtime/directory.hpp"

namespace warmroute::runtime {

inline constexpr std::string_view isolation_advice =
    "Give each tenant replicas and models of its own, or put the tenants in one cache_group. If the engines keep no "
    "cache, set the pool's tenant_isolation to none, and if they are of an unknown kind that honours cache_salt, to "
    "salt";

// For a kind that heeds a salt.
std::string upgrade_advice(const engines::Kind& kind);

// Whether any two tenants are meant to have separate caches.
bool separates_caches(const config::Settings& settings);

// Whether two such tenants can send text to this replica of the pool.
bool must_isolate(const config::Settings& settings, const config::Pool& pool, const ListedReplica& replica);

// Where the salt reaches a replica's cache.
enum class Salting : std::uint8_t {
  nowhere,
  oldest_routes,  // chat, completions and Responses
  known_routes,   // all on which its kind of engine is known to heed one
};

Salting salting_of(const config::Pool& pool, const engines::Build& build);

// What isolation costs on a replica of this pool that lists these models. Empty for nothing.
std::string isolation_trouble(const config::Settings& settings, const config::Pool& pool,
                              const pool::ReplicaListing& listing);

}  // namespace warmroute::runtime
