#pragma once

#include "config/mistakes.hpp"
#include "config/node.hpp"
#include "config/settings.hpp"

namespace warmroute::config {

// Reports values that are right alone but wrong together. `settings` was read from `root`.
void report_conflicts(const Settings& settings, const Node& root, Mistakes& mistakes);

}  // namespace warmroute::config
