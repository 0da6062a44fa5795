#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <sstream>

#include "app/check_tenants.hpp"
#include "app/commands.hpp"
#include "app/load_settings.hpp"
#include "app/settings_options.hpp"
#include "base/json.hpp"
#include "config/conflicts.hpp"
#include "config/replicas.hpp"

namespace warmroute::app {
namespace {

struct CheckArguments {
  config::Sources sources;
  bool json = false;
  bool probe = false;
};

void print_summary(const config::Settings& settings) {
  fmt::print("The settings are valid.\nlisten {}, admin {}\n", to_string(settings.listen), to_string(settings.admin));
  for (const auto& pool : settings.pools) {
    fmt::print("pool {}: policy {}{}\n", pool.name, to_string(pool.policy.kind),
               pool.api_key.empty() ? "" : ", with an API key");
    if (pool.discovers()) fmt::print("  discovered in {}\n", config::describe_source(pool.kubernetes, pool.dns));
    if (pool.starts_empty) fmt::print("  empty until replicas register\n");
    for (const auto& backend : pool.backends) {
      for (const auto& replica : config::replicas_of(pool, backend)) {
        fmt::print("  {}  {}{}{}\n", replica.name, to_string(backend.url),
                   replica.kv_events.empty() ? "" : ", KV events " + replica.kv_events,
                   replica.kv_events_replay.empty() ? "" : ", replay " + replica.kv_events_replay);
      }
    }
  }
  for (const auto& tenant : settings.tenants) {
    fmt::print("tenant {}: {}\n", tenant.name,
               tenant.cache_group.empty() ? "a cache of its own" : "cache group " + tenant.cache_group);
  }
}

Json to_json(const config::KubernetesService& service) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"service", service.name},
          {"namespace", or_null(service.name_space)},
          {"port", or_null(service.port)},
          {"scheme", config::scheme_names.at(static_cast<std::size_t>(service.scheme))}};
}

Json to_json(const config::Pool& pool) {
  auto backends = Json::array();
  for (const auto& backend : pool.backends) {
    for (const auto& replica : config::replicas_of(pool, backend)) {
      Json entry{{"name", replica.name}, {"url", to_string(backend.url)}};
      if (replica.rank) entry["data_parallel_rank"] = *replica.rank;
      if (!replica.kv_events.empty()) entry["kv_events"] = replica.kv_events;
      if (!replica.kv_events_replay.empty()) entry["kv_events_replay"] = replica.kv_events_replay;
      backends.push_back(std::move(entry));
    }
  }
  Json entry{{"name", pool.name},
             {"policy", to_string(pool.policy.kind)},
             {"has_api_key", !pool.api_key.empty()},
             {"backends", backends}};
  if (!pool.kubernetes.name.empty()) entry["kubernetes"] = to_json(pool.kubernetes);
  if (!pool.dns.address.host.empty()) entry["dns"] = to_string(pool.dns);
  return entry;
}

void print_verdict_json(const Result<config::Settings>& settings, const std::vector<std::string>& warnings) {
  Json report{{"valid", static_cast<bool>(settings)}, {"errors", Json::array()}, {"warnings", warnings}};
  if (settings) {
    report["listen"] = to_string(settings->listen);
    report["admin"] = to_string(settings->admin);
    for (const auto& pool : settings->pools) report["pools"].push_back(to_json(pool));
  } else {
    std::istringstream lines(settings.error().message);
    for (std::string line; std::getline(lines, line);) report["errors"].push_back(line);
  }
  fmt::print("{}\n", report.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

int check(const CheckArguments& arguments) {
  const auto settings = load_settings(arguments.sources);
  auto warnings = config::warnings(arguments.sources);
  if (settings) std::ranges::copy(settings->advice, std::back_inserter(warnings));
  if (settings) std::ranges::move(isolation_warnings(*settings, arguments.probe), std::back_inserter(warnings));
  if (const auto known = settings ? config::check_api_server(*settings) : Result<>(); !known) {
    warnings.push_back(known.error().message);
  }
  if (arguments.json) {
    print_verdict_json(settings, warnings);
    return settings ? exit_success : exit_usage;
  }
  for (const auto& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
  if (!settings) return fail(exit_usage, settings.error());
  print_summary(*settings);
  return exit_success;
}

}  // namespace

Command check_command() {
  auto arguments = std::make_shared<CheckArguments>();
  auto options = settings_options(arguments->sources);
  options.front().name = "SETTINGS,--config";
  options.push_back(switch_option("--json", "Report as JSON", arguments->json));
  options.push_back(switch_option("--probe", "Ask the backends whether they can isolate tenants", arguments->probe));
  return {.name = "check",
          .summary = "Validate settings as serve would read them, without starting anything",
          .example = "warmroute check gateway.yaml",
          .options = std::move(options),
          .run = [arguments] { return check(*arguments); }};
}

}  // namespace warmroute::app
