#include <fmt/core.h>

#include <array>
#include <cctype>
#include <limits>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "app/admin_client.hpp"
#include "app/commands.hpp"
#include "app/terminal.hpp"
#include "base/percent.hpp"
#include "config/settings.hpp"

namespace warmroute::app {
namespace {

struct ExplainArguments {
  std::string request_id;
  AdminFlags admin;
  bool json = false;
};

constexpr auto reasons = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"warm", "it held the longest known prefix"},
    {"cold", "no replica was expected to hold any of the prompt"},
    {"spill", "a better-placed replica was too busy"},
    {"spread", "the prefix is so common that it needed another copy"},
    {"hint", "its session key went there last"},
    {"load", "there was no prompt to go by"},
    {"stored", "it holds the response or conversation that the request names"},
    {"adapter", "it had the LoRA adapter on its GPU"},
    {"loaded", "it had the model in memory"},
    {"speculative", "it speculates, and was measured to write long replies faster"},
    {"decode", "it had the most room for the reply"},
    {"pull", "it could load the prefix from a busier replica"},
});

std::string_view meaning_of(std::string_view reason) {
  for (const auto& [name, meaning] : reasons) {
    if (name == reason) return meaning;
  }
  return "the pool's policy";
}

void print_candidates(const Json& request) {
  if (request.at("candidates").empty()) return;
  std::multimap<double, Json> by_cost;
  for (const Json& candidate : request.at("candidates")) {
    by_cost.emplace(number_at(candidate, "/cost").value_or(std::numeric_limits<double>::infinity()), candidate);
  }
  Rows rows{{"", "REPLICA", "MATCHED TOKENS", "IN FLIGHT", "QUEUED TOKENS", "COST"}};
  for (const auto& [cost, candidate] : by_cost) {
    rows.push_back({candidate.value("chosen", false) ? "*" : "", text_at(candidate, "/replica", "(removed)"),
                    count_at(candidate, "/matched_tokens"), count_at(candidate, "/in_flight"),
                    count_at(candidate, "/queued_tokens"), count_at(candidate, "/cost")});
  }
  fmt::print("\nCandidates, as estimated when it was placed (* was chosen):\n");
  print_rows(rows);
  const double unlisted = number_at(request, "/candidate_count").value_or(0) - static_cast<double>(by_cost.size());
  if (unlisted > 0) fmt::print("   and {:.0f} more, no better placed\n", unlisted);
}

std::string wait_text(const Json& request) {
  const std::string cause = text_at(request, "/waited_for", "");
  if (cause.empty()) return "not at all";
  return fmt::format(
      "{}, for {}", seconds_at(request, "/measured/wait_seconds"),
      cause == "cache" ? "room in the caches, which were full of running conversations" : "a place on a replica");
}

void add_tokens(const Json& request, Rows& rows) {
  rows.push_back(
      {"Estimated:", fmt::format("{} of {} prompt tokens cached", count_at(request, "/estimated/cached_tokens"),
                                 count_at(request, "/estimated/prompt_tokens"))});
  rows.push_back({"Measured:", number_at(request, "/measured/cached_tokens")
                                   ? fmt::format("{} of {} prompt tokens cached; missed: {}",
                                                 count_at(request, "/measured/cached_tokens"),
                                                 count_at(request, "/measured/prompt_tokens"), misses_text(request))
                                   : "the engine has given no cached-token count"});
}

void print_request(const Json& request) {
  const std::string reason = text_at(request, "/reason", "");
  Rows rows{{"Request:", fmt::format("{}, {} ago", text_at(request, "/id"), seconds_at(request, "/age_seconds"))},
            {"Model:", fmt::format("{} ({}, pool {})", text_at(request, "/model"), text_at(request, "/route"),
                                   text_at(request, "/pool"))}};
  const bool has_decision = !reason.empty();
  if (has_decision) rows.push_back({"Waited:", wait_text(request)});
  for (const Json& attempt : request.value("earlier_attempts", Json::array())) {
    rows.push_back({"Tried:", fmt::format("{}: {}, status {}, after {}", text_at(attempt, "/replica"),
                                          text_at(attempt, "/outcome"), count_at(attempt, "/status"),
                                          seconds_at(attempt, "/duration_seconds"))});
  }
  if (number_at(request, "/attempts") > 0) {
    rows.push_back(
        {"Sent to:", fmt::format("{}, on attempt {}", text_at(request, "/replica", "a replica since removed"),
                                 count_at(request, "/attempts"))});
  }
  if (has_decision) {
    rows.push_back({"Prefill:", text_at(request, "/prefill_replica", "on the same replica")});
    rows.push_back({"Reason:", fmt::format("{}: {}", reason, meaning_of(reason))});
  }
  rows.push_back(
      {"Outcome:", fmt::format("{}; first token {}, duration {}", text_at(request, "/outcome", "still running"),
                               seconds_at(request, "/measured/first_token_seconds"),
                               seconds_at(request, "/measured/duration_seconds"))});
  if (number_at(request, "/status")) {
    const std::string code = text_at(request, "/error/code", "");
    rows.push_back({"Client got:",
                    count_at(request, "/status") +
                        (code.empty() ? "" : fmt::format(" {}. {}", code, text_at(request, "/error/message", "")))});
  }
  if (has_decision) add_tokens(request, rows);
  print_rows(rows);
  print_candidates(request);
}

int explain(const ExplainArguments& arguments) {
  if (arguments.request_id.empty()) {
    return fail(exit_usage, {"give the id in the reply's x-request-id header: warmroute explain REQUEST_ID"});
  }
  const auto port = admin_port(arguments.admin);
  if (!port) return fail(exit_usage, port.error());
  const std::string path = "/api/requests/" + percent_encoded(arguments.request_id);
  const auto request = AdminClient(*port).call("GET", path, "candidates");
  if (!request) return fail(exit_failure, request.error());
  if (arguments.json) {
    print_json(*request);
  } else {
    print_request(*request);
  }
  return exit_success;
}

}  // namespace

Command explain_command() {
  auto arguments = std::make_shared<ExplainArguments>();
  return {.name = "explain",
          .summary = "Show why a running gateway sent a recent request where it did",
          .example = "warmroute explain wr-5f0c2a9e41d7b386",
          .options = with_admin_options(
              {text_option("REQUEST_ID", "REQUEST_ID", "The reply's x-request-id", arguments->request_id),
               switch_option("--json", "Report as JSON", arguments->json)},
              arguments->admin),
          .run = [arguments] { return explain(*arguments); }};
}

}  // namespace warmroute::app
