#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "runtime/runtime.hpp"
#include "runtime/status.hpp"

// For this folder's sources alone, since it is a heavy header.
namespace warmroute::admin {

using Json = nlohmann::ordered_json;

inline std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json misses_json(const insight::Misses& misses);

// Adds "measured" and "estimated", of a pool or of one of its replicas.
void add_figures(Json& json, const insight::Figures& figures, double peak_kv_saved_tokens,
                 const runtime::PoolStatus& pool);

Json model_units_json(const core::PoolUnits& units);
Json tenants_json(const runtime::Runtime& runtime);
Json top_prefixes_json(const runtime::PoolStatus& pool);
Json warming_json(const runtime::PoolStatus& pool);

}  // namespace warmroute::admin
