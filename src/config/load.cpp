#include "config/load.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "config/conflicts.hpp"
#include "config/declaration.hpp"
#include "config/discovery_declaration.hpp"
#include "config/overrides.hpp"
#include "config/salts.hpp"
#include "config/spelling.hpp"
#include "config/text_file.hpp"
#include "config/types.hpp"
#include "config/warm_prefix.hpp"
#include "config/yaml.hpp"

namespace warmroute::config {
namespace {

std::uint32_t version_of(const Node& root) {
  const auto* entry = root.find("version");
  const std::string_view text = entry == nullptr ? std::string_view() : entry->text;
  std::uint32_t version = Settings().version;
  std::from_chars(text.begin(), text.end(), version);
  return version;
}

// A newer file's other keys would only bury this one message.
bool report_newer_version(const Node& root, Mistakes& mistakes) {
  const std::uint32_t version = version_of(root);
  if (version <= format_version) return false;
  mistakes.add(root.find("version")->place,
               fmt::format("the file is of version {}, and this warmroute reads up to version {}; "
                           "upgrade warmroute",
                           version, format_version));
  return true;
}

std::optional<Node> read_tree(const std::string& file, Mistakes& mistakes) {
  if (file.empty()) return Node{.kind = Node::Kind::map};
  const auto text = read_small_file(file);
  if (!text) {
    mistakes.add({}, text.error().message);
    return std::nullopt;
  }
  auto root = parse_yaml(*text, mistakes);
  if (!root || report_newer_version(*root, mistakes)) return std::nullopt;
  // It may have been caught half written, so it does not mean "all defaults".
  if (root->kind == Node::Kind::null) {
    mistakes.add({}, "the file is empty; list your engines under \"pools\"");
    return std::nullopt;
  }
  return root;
}

void read_default_token(Settings& settings, const Reading& reading) {
  const auto found = reading.environment->find(admin_token_variable);
  if (!settings.admin_token.empty() || found == reading.environment->end() || found->second.empty()) return;
  const Node name{.kind = Node::Kind::scalar, .place = {.origin = admin_token_variable}, .text = admin_token_variable};
  secret_from_variable().read(name, settings.admin_token, reading);
}

void fill_in_names(Pool& pool) {
  if (pool.name.empty()) return;
  if (pool.variant.empty()) pool.variant = pool.endpoint.empty() ? "AllTraffic" : pool.name;
  if (pool.endpoint.empty()) pool.endpoint = pool.name;
  for (std::size_t i = 0; i < pool.backends.size(); ++i) {
    Backend& backend = pool.backends[i];
    backend.name_is_generated = backend.name.empty();
    if (backend.name_is_generated) backend.name = fmt::format("{}-{}", pool.name, i + 1);
  }
}

}  // namespace

Environment process_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string_view::npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

Result<Settings> load(const Sources& sources) {
  Mistakes mistakes(sources.file);
  auto root = read_tree(sources.file, mistakes);
  if (!root) return mistakes.to_error();

  const auto& type = declaration();
  apply_overrides(sources, type.shape, *root);
  Settings settings;
  const Reading reading{
      .root = &type.shape, .environment = &sources.environment, .mistakes = &mistakes, .version = version_of(*root)};
  type.read(*root, settings, reading);
  read_default_token(settings, reading);
  find_api_server(settings.kubernetes, sources.environment);
  for (auto& pool : settings.pools) {
    fill_in_names(pool);
    pool.starts_empty = pool.backends.empty() && !pool.discovers();
  }
  report_conflicts(settings, *root, mistakes);
  derive_salts(settings);
  salt_prefixes(settings, *root, mistakes);

  if (settings.pools.empty() && mistakes.empty()) {
    mistakes.add({},
                 "there are no backends; give --backend URL, --kubernetes-service NAME or --dns URL, or list them "
                 "under \"pools\" in a --config file");
  }
  if (!mistakes.empty()) return mistakes.to_error();
  settings.advice = mistakes.advice();
  return settings;
}

std::vector<std::string> warnings(const Sources& sources) {
  // The prefix is left out of the comparison, since sharing it does not make two names alike.
  const auto ending = [](std::string_view name) { return std::string(name.substr(variable_prefix.size())); };
  std::vector<std::string> known{ending(file_variable), ending(admin_token_variable), ending(admin_ca_variable)};
  for (const auto* option : flagged_options(declaration().shape)) known.push_back(ending(option->variable));

  std::vector<std::string> found;
  for (const auto& [name, value] : sources.environment) {
    if (!name.starts_with(variable_prefix) || std::ranges::count(known, ending(name)) > 0) continue;
    if (const auto meant = closest(ending(name), known)) {
      found.push_back("ignoring the variable " + quote(name) + did_you_mean(std::string(variable_prefix) + *meant));
    }
  }
  return found;
}

}  // namespace warmroute::config
