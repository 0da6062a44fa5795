#pragma once

#include <string>
#include <vector>

#include "app/command.hpp"

namespace warmroute::app {

// Runs the command that `arguments` (without the program's name) ask for, and returns the exit code.
int run_command_line(const std::vector<Command>& commands, const std::vector<std::string>& arguments);

}  // namespace warmroute::app
