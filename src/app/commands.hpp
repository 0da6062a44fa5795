#pragma once

#include "app/command.hpp"

namespace warmroute::app {

// Each is defined in the file of its name, and listed in main.cpp.
Command serve_command();
Command check_command();
Command status_command();
Command explain_command();
Command drain_command();
Command replay_command();
Command demo_command();
Command emulate_command();
Command simulate_command();
Command analyze_command();

}  // namespace warmroute::app
