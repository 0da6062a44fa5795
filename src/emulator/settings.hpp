#pragma once

#include <string>
#include <vector>

#include "sim/engine_settings.hpp"

namespace warmroute::emulator {

struct Settings {
  std::vector<std::string> models{"emulated"};  // at least one; the first serves requests that name none
  sim::EngineSettings engine;
};

}  // namespace warmroute::emulator
