#include <fmt/format.h>

#include <array>
#include <memory>

#include "app/commands.hpp"
#include "app/completion.hpp"
#include "app/man_page.hpp"
#include "config/reference.hpp"

namespace warmroute::app {
namespace {

struct Description {
  std::string_view name;
  std::string (*write)();
};

constexpr std::array<Description, 6> descriptions{{
    {"settings", config::reference_page},
    {"schema", config::json_schema},
    {"man", [] { return man_page(all_commands()); }},
    {"bash", [] { return bash_completion(all_commands()); }},
    {"zsh", [] { return zsh_completion(all_commands()); }},
    {"fish", [] { return fish_completion(all_commands()); }},
}};

}  // namespace

Command describe_command() {
  auto wanted = std::make_shared<std::string>();
  Option what = text_option("WHAT", "WHAT",
                            "settings for a table of them, schema for their JSON Schema, man for the manual page, or "
                            "bash, zsh or fish for completion",
                            *wanted);
  for (const Description& each : descriptions) what.choices.emplace_back(each.name);
  const auto run = [wanted, choices = what.choices] {
    for (const Description& each : descriptions) {
      if (each.name != *wanted) continue;
      fmt::print("{}", each.write());
      return exit_success;
    }
    return fail(exit_usage, {fmt::format("say what to describe: one of {}", fmt::join(choices, ", "))});
  };
  return {.name = "describe",
          .summary = "Print the settings' reference or JSON Schema, the manual page, or shell completion",
          .example = "warmroute describe schema > warmroute.schema.json\nsource <(warmroute describe bash)",
          .options = {std::move(what)},
          .run = run};
}

}  // namespace warmroute::app
