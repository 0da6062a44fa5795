#pragma once

#include "config/mistakes.hpp"
#include "config/node.hpp"
#include "config/settings.hpp"

namespace warmroute::config {

// Reports values that are right alone but wrong together. `settings` was read from `root`.
void report_conflicts(const Settings& settings, const Node& root, Mistakes& mistakes);

// Whether a connection to `target` would arrive at `listener`, as far as can be told without a look-up.
bool reaches(const HostPort& target, const HostPort& listener);

// Whether the Kubernetes API is known, if it is needed. Settings without it are valid, as they may be meant for a pod.
Result<> check_api_server(const Settings& settings);

}  // namespace warmroute::config
