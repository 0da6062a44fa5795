#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>

#include "app/admin_client.hpp"
#include "app/commands.hpp"
#include "app/terminal.hpp"
#include "config/settings.hpp"

namespace warmroute::app {
namespace {

struct StatusArguments {
  AdminFlags admin;
  bool json = false;
};

// Without the engine's counts, a hit rate of zero would be a false figure.
bool lacks_counts(const Json& pool, const Json& replica, const Json& warnings) {
  return std::ranges::any_of(warnings, [&](const Json& warning) {
    return text_at(warning, "/code") == "no_cached_tokens" && text_at(warning, "/pool") == text_at(pool, "/name") &&
           text_at(warning, "/replica") == text_at(replica, "/name");
  });
}

std::string models_text(const Json& replica) {
  const std::size_t count = replica.value("models", Json::array()).size();
  return text_at(replica, "/models/0") + (count > 1 ? fmt::format(" and {} more", count - 1) : "");
}

std::vector<std::string> replica_row(const Json& replica, bool has_counts) {
  const std::string membership = text_at(replica, "/membership");
  const std::string role = text_at(replica, "/role", "both");
  return {text_at(replica, "/name"),
          text_at(replica, "/state") + (membership == "active" ? "" : "," + membership) +
              (role == "both" ? "" : "," + role),
          count_at(replica, "/in_flight"),
          count_at(replica, "/requests"),
          count_at(replica, "/failures"),
          has_counts ? percent_at(replica, "/measured/hit_rate") : "unknown",
          seconds_at(replica, "/measured/time_to_first_token/p50_seconds"),
          count_at(replica, "/cache_capacity/tokens"),
          text_at(replica, "/url"),
          models_text(replica)};
}

// Keeps a tiny loss from showing as -0.00.
double rounded(double value) { return std::abs(value) < 0.005 ? 0 : value; }

std::string savings_text(const Json& pool, const std::string& group, const std::string& kind) {
  const auto hours = number_at(pool, fmt::format("/{}/gpu_hours_{}_per_day", group, kind));
  const auto money = number_at(pool, fmt::format("/{}/money_{}_per_day", group, kind));
  if (!hours) return "an unknown time, since no prefill has been timed";
  const std::string worth = money ? fmt::format(", worth {:.2f}", rounded(*money)) : "";
  return fmt::format("{:.2f} GPU-hours a day{}", rounded(*hours), worth);
}

void print_overload(const Json& pool) {
  const std::string short_of = text_at(pool, "/overload/short_of", "");
  if (short_of.empty()) return;
  fmt::print(
      "Past its knee, short of {}: {} waiting, the longest for {}; {} refused for the slo so far. {} replicas would "
      "end it.\n",
      short_of, count_at(pool, "/queued"), seconds_at(pool, "/overload/longest_wait_seconds"),
      count_at(pool, "/overload/slo_refusals"), count_at(pool, "/wanted_replicas"));
}

void add_split(const Json& pool, Rows& figures) {
  if (!number_at(pool, "/split/split_requests")) return;
  figures.push_back(
      {"Prefill:", fmt::format("{} up, {} in flight, a queue of {}; {} prompts so far",
                               count_at(pool, "/split/prefill/replicas"), count_at(pool, "/split/prefill/in_flight"),
                               seconds_at(pool, "/split/prefill/queued_prefill_seconds"),
                               count_at(pool, "/split/split_requests"))});
  figures.push_back(
      {"Decode:",
       fmt::format("{} up, {} in flight, {} of their memory", count_at(pool, "/split/decode/replicas"),
                   count_at(pool, "/split/decode/in_flight"), percent_at(pool, "/split/decode/memory_share"))});
  if (!number_at(pool, "/split/wanted_prefill_share")) return;
  figures.push_back(
      {"Estimated ratio:", percent_at(pool, "/split/wanted_prefill_share") + " of the replicas for prefill"});
}

void print_pool(const Json& pool, const Json& warnings) {
  Rows rows{
      {"REPLICA", "STATE", "IN FLIGHT", "REQUESTS", "FAILED", "HIT RATE", "TTFT P50", "CACHE TOKENS", "URL", "MODELS"}};
  bool all_count = true;
  for (const Json& replica : pool.value("replicas", Json::array())) {
    const bool has_counts = !lacks_counts(pool, replica, warnings);
    all_count = all_count && has_counts;
    rows.push_back(replica_row(replica, has_counts));
  }
  fmt::print("\nPool {}: policy {}, {} queued\n", text_at(pool, "/name"), text_at(pool, "/policy"),
             count_at(pool, "/queued"));
  print_overload(pool);
  print_rows(rows);

  Rows figures;
  add_split(pool, figures);
  if (number_at(pool, "/response_cache/hits")) {
    figures.push_back(
        {"Response cache:",
         fmt::format("{} hits, {} shared, {} misses", count_at(pool, "/response_cache/hits"),
                     count_at(pool, "/response_cache/shared"), count_at(pool, "/response_cache/misses"))});
  }
  if (all_count && number_at(pool, "/measured/hit_rate")) {
    figures.push_back({"Measured:", fmt::format("hit rate {}; saves {}", percent_at(pool, "/measured/hit_rate"),
                                                savings_text(pool, "measured", "saved"))});
    figures.push_back({"Missed tokens:", misses_text(pool)});
    figures.push_back(
        {"Estimated gain:", savings_text(pool, "estimated", "saved_over_random") + ", over random routing"});
  }
  if (number_at(pool, "/estimated/available_rate")) {
    figures.push_back(
        {"Estimated reuse:",
         fmt::format("{} available, {} chosen, {} under random routing", percent_at(pool, "/estimated/available_rate"),
                     percent_at(pool, "/estimated/chosen_rate"), percent_at(pool, "/estimated/random_hit_rate"))});
  }
  for (const Json& advice : pool.value("advice", Json::array()))
    figures.push_back({"Advice:", text_at(advice, "/message")});
  for (const Json& replica : pool.value("replicas", Json::array())) {
    if (text_at(replica, "/state") == "ejected")
      figures.push_back({"Ejected:", text_at(replica, "/name") + ": " + text_at(replica, "/last_ejection/cause")});
  }
  if (number_at(pool, "/model_units/capacity")) {
    figures.push_back(
        {"Model units:", fmt::format("{} in use of {}, {} sold; replicas wanted: {}",
                                     count_at(pool, "/model_units/used"), count_at(pool, "/model_units/capacity"),
                                     count_at(pool, "/model_units/sold"), count_at(pool, "/wanted_replicas"))});
  }
  if (!figures.empty()) fmt::print("\n");
  print_rows(figures);
}

void print_tenants(const Json& tenants) {
  if (tenants.empty()) return;
  Rows rows{{"TENANT", "CLASS", "UNITS", "POOL", "IN USE", "REQUESTS", "QUEUED", "HIT RATE", "GPU SECONDS SAVED"}};
  const auto units_at = [](const Json& json, const std::string& path) {
    return fmt::format("{:.1f}", number_at(json, path).value_or(0));
  };
  for (const Json& tenant : tenants) {
    for (const Json& use : tenant.value("pools", Json::array())) {
      rows.push_back({text_at(tenant, "/name"), text_at(tenant, "/class"), units_at(tenant, "/model_units"),
                      text_at(use, "/pool"), units_at(use, "/used_model_units"), count_at(use, "/requests"),
                      count_at(use, "/queued"), percent_at(use, "/hit_rate"), count_at(use, "/gpu_seconds_saved")});
    }
  }
  fmt::print("\n");
  print_rows(rows);
}

void print_status(const Json& status, const HostPort& address) {
  const Json warnings = status.value("warnings", Json::array());
  fmt::print("warmroute {} at {} is {}\n", text_at(status, "/version"), to_string(address),
             status.value("ready", false) ? "ready" : "not ready");
  if (const auto gateways = number_at(status, "/shared_state/gateways")) {
    fmt::print("Shared state is {}, with {:.0f} gateway{}\n", text_at(status, "/shared_state/state"), *gateways,
               *gateways == 1 ? "" : "s");
  }
  for (const char* log : {"log", "access_log", "record"}) {
    const double lines = number_at(status, fmt::format("/dropped_lines/{}", log)).value_or(0);
    if (lines > 0) fmt::print("Lines dropped from {}: {:.0f}\n", log, lines);
  }
  for (const Json& pool : status.at("pools")) print_pool(pool, warnings);
  print_tenants(status.value("tenants", Json::array()));
  fmt::print("\n{}\n", warnings.empty() ? "No warnings." : "Warnings:");
  for (const Json& warning : warnings) {
    fmt::print("  {} [{}]: {}\n", text_at(warning, "/replica", text_at(warning, "/pool", "gateway")),
               text_at(warning, "/code"), text_at(warning, "/message"));
  }
}

int show_status(const StatusArguments& arguments) {
  const auto port = admin_port(arguments.admin);
  if (!port) return fail(exit_usage, port.error());
  const auto status = AdminClient(*port).call("GET", "/api/status", "pools");
  if (!status) return fail(exit_failure, status.error());
  if (arguments.json) {
    print_json(*status);
  } else {
    print_status(*status, port->url.address);
  }
  return exit_success;
}

}  // namespace

Command status_command() {
  auto arguments = std::make_shared<StatusArguments>();
  return {.name = "status",
          .summary = "Show a running gateway's replicas, savings and warnings",
          .example = "warmroute status\nWARMROUTE_ADMIN_TOKEN=... warmroute status --admin gateway:8081 --json",
          .options = with_admin_options({switch_option("--json", "Report as JSON", arguments->json)}, arguments->admin),
          .run = [arguments] { return show_status(*arguments); }};
}

}  // namespace warmroute::app
