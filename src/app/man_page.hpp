#pragma once

#include <span>
#include <string>

#include "app/command.hpp"

namespace warmroute::app {

// warmroute(1), in roff.
std::string man_page(std::span<const Command> commands);

}  // namespace warmroute::app
