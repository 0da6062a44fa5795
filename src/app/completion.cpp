#include "app/completion.hpp"

#include <fmt/format.h>

namespace warmroute::app {
namespace {

bool takes_file(const Option& option) { return option.value_name == "FILE" || option.value_name == "LOG"; }

std::string choices_of(const Option& option) { return fmt::to_string(fmt::join(option.choices, " ")); }

// For a place between single quotes, where the `special` characters need a backslash.
std::string help_in_quotes(std::string_view help, std::string_view special = "") {
  std::string text;
  for (const char c : help.substr(0, help.find(" [$"))) {
    if (special.find(c) != std::string_view::npos) text += '\\';
    text += c == '\'' ? R"('\'')" : std::string(1, c);
  }
  return text;
}

std::string bash_values(const Option& option) {
  return takes_file(option) ? "files=1" : fmt::format("words='{}'", choices_of(option));
}

std::string zsh_values(const Option& option) {
  const std::string action = option.choices.empty() ? " " : "(" + choices_of(option) + ")";
  return fmt::format(":{}:{}", help_in_quotes(option.value_name, ":"), takes_file(option) ? "_files" : action);
}

}  // namespace

std::string bash_completion(std::span<const Command> commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += command.name + " ";
    std::string flags = "--help";
    std::string positional = ":";
    for (const Option& option : command.options) {
      if (option.is_positional()) positional = bash_values(option);
      if (option.flag().empty()) continue;
      flags += " " + option.flag();
      if (option.value_name.empty()) continue;
      cases += fmt::format("    '{} {}') {} ;;\n", command.name, option.flag(), bash_values(option));
    }
    cases += fmt::format("    '{} '*) {}; [[ $2 != -* && $words$files ]] || words='{}' files= ;;\n", command.name,
                         positional, flags);
  }
  return fmt::format(R"(# shellcheck shell=bash
_warmroute() {{
  local words='' files=''
  ((COMP_CWORD > 1)) || words='{}--help --version'
  [[ $words ]] || case "${{COMP_WORDS[1]}} $3" in
{}  esac
  COMPREPLY=()
  if [[ $files ]]; then compopt -o default; else mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2"); fi
}}
complete -F _warmroute warmroute
)",
                     names, cases);
}

std::string zsh_completion(std::span<const Command> commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += fmt::format("    '{}:{}'\n", command.name, help_in_quotes(command.summary));
    cases += fmt::format("  {}) _arguments --help", command.name);
    for (const Option& option : command.options) {
      if (option.is_positional()) cases += fmt::format(" \\\n    ':{}'", zsh_values(option));
      if (option.flag().empty()) continue;
      cases += fmt::format(" \\\n    '{}{}[{}]{}'", option.repeatable ? "*" : "", option.flag(),
                           help_in_quotes(option.help, "[]:"), option.value_name.empty() ? "" : zsh_values(option));
    }
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef warmroute
if ((CURRENT == 2)); then
  local -a subcommands=(
{}  )
  _describe command subcommands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     names, cases);
}

std::string fish_completion(std::span<const Command> commands) {
  std::string script = "complete -c warmroute -f -l help\ncomplete -c warmroute -n __fish_use_subcommand -l version\n";
  for (const Command& command : commands) {
    script += fmt::format("complete -c warmroute -n __fish_use_subcommand -a {} -d '{}'\n", command.name,
                          help_in_quotes(command.summary));
    const std::string start = fmt::format("complete -c warmroute -n '__fish_seen_subcommand_from {}'", command.name);
    for (const Option& option : command.options) {
      const std::string values = takes_file(option) ? "-F" : fmt::format("-f -a '{}'", choices_of(option));
      if (option.is_positional()) script += fmt::format("{} {}\n", start, values);
      if (option.flag().empty()) continue;
      script += fmt::format("{} -l {} -d '{}'{}\n", start, option.flag().substr(2), help_in_quotes(option.help),
                            option.value_name.empty() ? "" : " -r " + values);
    }
  }
  return script;
}

}  // namespace warmroute::app
