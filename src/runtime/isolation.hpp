#pragma once

#include <span>
#include <string>

#include "config/settings.hpp"
#include "wire/model_list.hpp"

namespace warmroute::runtime {

// Whether any two tenants are meant to have separate caches.
bool separates_caches(const config::Settings& settings);

// Why an engine of this pool that lists these models cannot keep them separate. Empty if it can.
std::string isolation_trouble(const config::Pool& pool, std::span<const wire::ModelEntry> models);

}  // namespace warmroute::runtime
