#pragma once

#include "app/command.hpp"

namespace warmroute::app {

// Each is defined in the file of its name.
Command serve_command();
Command check_command();
Command status_command();
Command explain_command();
Command drain_command();
Command replay_command();
Command demo_command();
Command emulate_command();
Command simulate_command();
Command capture_command();
Command analyze_command();
Command describe_command();

inline std::vector<Command> all_commands() {
  return {serve_command(),  check_command(),   status_command(),  explain_command(),
          drain_command(),  demo_command(),    emulate_command(), simulate_command(),
          replay_command(), capture_command(), analyze_command(), describe_command()};
}

}  // namespace warmroute::app
