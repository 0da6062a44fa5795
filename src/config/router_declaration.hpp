#pragma once

#include "config/schema.hpp"
#include "config/settings.hpp"

namespace warmroute::config {

Type<RouterSettings> router();
Type<Price> price();
Type<Alias> alias();

void report_router_conflicts(const Settings& settings, const Node& root, Mistakes& mistakes);

}  // namespace warmroute::config
