#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "pool/status.hpp"
#include "runtime/runtime.hpp"

// For this folder's sources alone, since it is a heavy header.
namespace warmroute::admin {

using Json = nlohmann::ordered_json;

inline std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json replica_json(const pool::ReplicaStatus& replica);
Json misses_json(const observe::Misses& misses);

// Adds "measured" and "estimated", of a pool or of one of its replicas.
void add_figures(Json& json, const observe::Figures& figures, double peak_kv_saved_tokens,
                 const pool::PoolStatus& pool);

Json model_units_json(const core::PoolUnits& units);
Json aliases_json(const runtime::Runtime& runtime);
Json tenants_json(const runtime::Runtime& runtime);
Json advice_json(const pool::PoolStatus& pool);
Json top_prefixes_json(const pool::PoolStatus& pool);
Json warming_json(const pool::PoolStatus& pool);

}  // namespace warmroute::admin
