#include "app/command_line.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/version.hpp"
#include "config/spelling.hpp"

namespace warmroute::app {
namespace {

void add_option(CLI::App& parser, const Option& option) {
  const auto store = [&option](const CLI::results_t& values) {
    for (const auto& value : values) {
      if (const auto stored = option.store(value); !stored)
        throw CLI::ValidationError(option.name, stored.error().message);
    }
    return true;
  };
  if (option.value_name.empty()) {
    parser.add_flag_callback(option.name, [store] { store({""}); }, option.help);
    return;
  }
  parser.add_option(option.name, store, option.repeatable ? option.help + "; may be repeated" : option.help)
      ->type_name(option.name == option.value_name ? "" : option.value_name)
      ->default_str(option.default_text)
      ->multi_option_policy(option.repeatable ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::Throw);
}

void add_command(CLI::App& program, const Command& command) {
  auto& parser = *program.add_subcommand(command.name, command.summary)->group("Commands");
  parser.footer("Example:\n  " + CLI::detail::find_and_replace(command.example, "\n", "\n  "));
  for (const auto& option : command.options) add_option(parser, option);
}

std::string explain_unexpected(const std::string& argument, const CLI::App& parser) {
  std::vector<std::string> known;
  std::string noun = "unexpected argument";
  if (argument.starts_with('-')) {
    noun = "unknown flag";
    for (const auto* option : parser.get_options()) {
      if (option->nonpositional()) known.push_back(option->get_name());
    }
  } else if (parser.get_parent() == nullptr) {
    noun = "unknown command";
    for (const auto* command : parser.get_subcommands({})) known.push_back(command->get_name());
  } else if (parser.get_name() == "serve") {
    return fmt::format("{} {}; give engines with --backend URL, or settings with --config FILE", noun,
                       config::quote(argument));
  }
  const auto meant = config::closest(argument.substr(0, argument.find('=')), known);
  return fmt::format("{} {}{}", noun, config::quote(argument), config::did_you_mean(meant));
}

// The command's parser once its name has been read, and the program's before.
const CLI::App* chosen(const CLI::App& program) {
  const auto commands = program.get_subcommands();
  return commands.empty() ? &program : commands.front();
}

int fail_usage(const std::string& message, const CLI::App& parser) {
  const auto command = parser.get_parent() == nullptr ? "" : parser.get_name() + " ";
  return fail(exit_usage, {fmt::format("{}\nSee \"warmroute {}--help\".", message, command)});
}

std::string version_text() {
  const auto word = [](bool present) { return present ? "yes" : "no"; };
  const Features features = built_in();
  return fmt::format("warmroute {}\nKV events (ZeroMQ): {}\nshared state (Redis): {}\nendpoint picker (gRPC): {}",
                     version(), word(features.zeromq), word(features.redis), word(features.grpc));
}

}  // namespace

int run_command_line(const std::vector<Command>& commands, const std::vector<std::string>& arguments) {
  CLI::App program("Routes LLM requests to the replica that has their prompt's prefix cached.", "warmroute");
  program.footer("Example:\n  warmroute demo\n  warmroute serve --backend http://gpu1:8000 --backend http://gpu2:8000");
  program.set_version_flag("--version", version_text(), "Print the version and the features built in");
  program.require_subcommand(0, 1);
  program.allow_extras();  // reported below, with a suggestion
  for (const auto& command : commands) add_command(program, command);

  try {
    std::vector reversed(arguments.rbegin(), arguments.rend());
    if (!reversed.empty() && reversed.back() == "help") {
      reversed.pop_back();
      reversed.insert(reversed.begin(), "--help");
    }
    program.parse(std::move(reversed));
  } catch (const CLI::Success& help_or_version) {
    return program.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return fail_usage(error.what(), *chosen(program));
  }

  for (const auto* parser : {&std::as_const(program), chosen(program)}) {
    auto extras = parser->remaining();
    std::erase(extras, "--");
    if (!extras.empty()) return fail_usage(explain_unexpected(extras.front(), *parser), *parser);
  }
  const auto command = std::ranges::find(commands, chosen(program)->get_name(), &Command::name);
  if (command != commands.end()) return command->run();
  fmt::print("{}", program.help());
  return exit_success;
}

}  // namespace warmroute::app
