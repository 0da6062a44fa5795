#pragma once

#include "config/load.hpp"

namespace warmroute::app {

// config::load, and then a trial of the certificates and keys that the settings name.
Result<config::Settings> load_settings(const config::Sources& sources);

}  // namespace warmroute::app
