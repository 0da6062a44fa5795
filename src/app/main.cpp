#include <exception>

#include "app/command_line.hpp"
#include "app/commands.hpp"

int main(int argc, char** argv) {
  using namespace warmroute::app;
  try {
    const std::vector<Command> commands{
        serve_command(), check_command(),   status_command(),   explain_command(), drain_command(),
        demo_command(),  emulate_command(), simulate_command(), replay_command(),  analyze_command(),
    };
    return run_command_line(commands, {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    return fail(exit_failure, {error.what()});
  }
}
