#include <exception>

#include "app/command_line.hpp"
#include "app/commands.hpp"

int main(int argc, char** argv) {
  using namespace warmroute::app;
  try {
    return run_command_line(all_commands(), {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    return fail(exit_failure, {error.what()});
  }
}
