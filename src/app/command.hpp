#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/result.hpp"

namespace warmroute::app {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;  // a wrong command line or wrong settings

struct Option {
  std::string name;        // "--replicas", "LOG" for a positional argument, or "SETTINGS,--config" for either
  std::string value_name;  // "N"; empty for a switch, which takes no value
  std::string help;
  std::string default_text;
  bool repeatable = false;
  std::vector<std::string> choices;  // for shell completion
  std::function<Result<>(const std::string& value)> store;

  // Empty if it is only positional.
  [[nodiscard]] std::string flag() const { return name.substr(std::min(name.find("--"), name.size())); }
  [[nodiscard]] bool is_positional() const { return !name.starts_with("--"); }
};

// A subcommand. Its options write to their destinations before `run` is called, so `run` should own those:
//
//   auto arguments = std::make_shared<Arguments>();
//   return {.name = "emulate",
//           .options = {number_option("--replicas", "How many to start", arguments->replicas, 1, 64)},
//           .run = [arguments] { return emulate(*arguments); }};
struct Command {
  std::string name;
  std::string summary;
  std::string example;  // whole command lines, one a line
  std::vector<Option> options;
  std::function<int()> run;  // returns the exit code
};

// What a destination holds beforehand is shown as the default.
Option switch_option(std::string name, std::string help, bool& destination);
Option text_option(std::string name, std::string value_name, std::string help, std::string& destination);
Option address_option(std::string name, std::string help, HostPort& destination);
Option number_option(std::string name, std::string help, std::uint32_t& destination, std::uint32_t min,
                     std::uint32_t max);
Option number_option(std::string name, std::string help, std::uint64_t& destination, std::uint64_t min,
                     std::uint64_t max);
Option number_option(std::string name, std::string help, double& destination, double min, double max);

// May be given many times; each value is appended.
Option list_option(std::string name, std::string value_name, std::string help, std::vector<std::string>& destination);

// Prints the error on standard error and returns `exit_code`.
int fail(int exit_code, const Error& error);

}  // namespace warmroute::app
