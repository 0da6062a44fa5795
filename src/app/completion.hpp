#pragma once

#include <span>
#include <string>

#include "app/command.hpp"

// Scripts that complete commands, flags, and the values that are choices or files.
namespace warmroute::app {

std::string bash_completion(std::span<const Command> commands);
std::string zsh_completion(std::span<const Command> commands);
std::string fish_completion(std::span<const Command> commands);

}  // namespace warmroute::app
