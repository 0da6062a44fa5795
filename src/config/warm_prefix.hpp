#pragma once

#include <string>

#include "config/schema.hpp"
#include "config/settings.hpp"

namespace warmroute::config {

// Written as a request's body, and read as its JSON.
Type<std::string> warm_prefix();

// Puts the salt of the tenant that a prefix names in place of that name. `body` is a JSON object of bounded depth.
Result<std::string> salted_prefix(const std::string& body, const Pool& pool, const std::vector<Tenant>& tenants);

// Does so for all that the settings declare.
void salt_prefixes(Settings& settings, const Node& root, Mistakes& mistakes);

}  // namespace warmroute::config
