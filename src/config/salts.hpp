#pragma once

#include <string>
#include <string_view>

#include "config/settings.hpp"

namespace warmroute::config {

// Gives each tenant its cache_salt: the same for a cache group, and wherever the settings are the same.
void derive_salts(Settings& settings);

// The salt that an engine gets. A client's own salt can only divide its tenant's cache further.
std::string engine_salt(const Tenant& tenant, std::string_view own_salt);

}  // namespace warmroute::config
