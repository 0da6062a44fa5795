#include "app/settings_options.hpp"

#include <fmt/core.h>

#include "config/declaration.hpp"

namespace warmroute::app {
namespace {

// The value is kept as text: config::load judges it, along with the variables and the file.
Option to_option(const config::Shape& setting, config::Sources& sources) {
  const bool has_limits = setting.range || !setting.choices.empty();
  const auto help =
      fmt::format("{}{} [${}]", setting.help, has_limits ? " (" + setting.expected + ")" : "", setting.variable);
  auto option = list_option(setting.flag, setting.value_name, help, sources.flags[setting.flag]);
  if (setting.kind == config::Shape::Kind::boolean && setting.default_text == "false") {
    option.value_name.clear();  // a switch
    option.store = [store = option.store](const std::string&) { return store("true"); };
    return option;
  }
  option.default_text = setting.default_text;
  option.choices = setting.choices;
  option.repeatable = setting.kind == config::Shape::Kind::list;
  return option;
}

}  // namespace

std::vector<Option> settings_options(config::Sources& sources) {
  std::vector options{text_option("--config", "FILE",
                                  fmt::format("A YAML file of settings [${}]", config::file_variable), sources.file)};
  for (const auto* setting : config::flagged_options(config::declaration().shape)) {
    options.push_back(to_option(*setting, sources));
  }
  sources.environment = config::process_environment();
  const auto file = sources.environment.find(config::file_variable);
  if (file != sources.environment.end()) sources.file = file->second;
  return options;
}

}  // namespace warmroute::app
