#pragma once

#include <vector>

#include "app/command.hpp"
#include "config/load.hpp"

namespace warmroute::app {

// --config, then the flag of every setting. They fill `sources`, which also gets this process's environment.
std::vector<Option> settings_options(config::Sources& sources);

}  // namespace warmroute::app
