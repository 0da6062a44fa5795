#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>
#include <system_error>
#include <thread>

#include "app/commands.hpp"
#include "app/live_fleet.hpp"
#include "app/workload_options.hpp"
#include "lab/sim/events.hpp"
#include "lab/sim/html_report.hpp"
#include "lab/sim/study.hpp"

namespace warmroute::app {
namespace {

constexpr Duration task_report_interval = 3s;

struct SimulateArguments {
  WorkloadArguments input;
  sim::Study study{.threads = std::max(1U, std::thread::hardware_concurrency())};
  std::vector<std::string> events;
  double queue_timeout_seconds = to_seconds(study.scenario.limits.queue.timeout);
  double cache_wait_seconds = to_seconds(study.scenario.limits.cache_wait_max);
  bool enforce_slo = false;
  double silence_timeout_seconds = to_seconds(study.scenario.silence_timeout);
  double sharing_delay_seconds = to_seconds(study.scenario.gateways.delay);
  bool no_sharing = false;
  bool plain_replies = false;
  bool no_usage = false;
  bool no_engine_metrics = false;
  bool no_goodput = false;
  bool no_sizing = false;
  bool json = false;
  std::string html_path;
  bool like_gateway = false;
  AdminFlags admin;
  std::string pool;
  std::set<std::string> given_flags;
};

std::vector<std::string> policy_choices() {
  std::vector<std::string> names = sim::simulated_policies();
  std::ranges::copy(sim::split_policies(), std::back_inserter(names));
  return names;
}

Result<sim::Study> study_of(const SimulateArguments& arguments) {
  sim::Study study = arguments.study;
  if (arguments.like_gateway) {
    const auto taken = model_on_gateway(study.fleet, arguments.admin, arguments.pool, arguments.given_flags);
    if (!taken) return taken.error();
  }
  if (study.fleet.slow_replicas > study.fleet.replicas) return Error{"--slow-replicas must be at most --replicas"};
  for (const std::string& policy : study.policies) {
    if (const auto known = check_name("policy", policy, policy_choices()); !known) return known.error();
    if (study.fleet.prefill_replicas == 0 && std::ranges::count(sim::split_policies(), policy) > 0) {
      return Error{fmt::format("--policy {} needs --prefill-replicas", policy)};
    }
  }
  if (study.fleet.prefill_replicas >= study.fleet.replicas)
    return Error{"--prefill-replicas must be less than --replicas"};
  if (study.policies.empty() && study.fleet.prefill_replicas > 0) {
    study.policies = sim::split_policies();
    study.policies.insert(study.policies.begin(), "auto");
  }
  // The peers' formulas are given true state, which says nothing of how several copies of them would do.
  const bool with_peers = study.scenario.gateways.count == 1;
  const auto is_peer = [](const std::string& name) { return std::ranges::count(sim::peer_names, name) > 0; };
  if (!with_peers && std::ranges::any_of(study.policies, is_peer)) {
    return Error{"the peers are simulated with one gateway only; drop --gateways, or name our own policies"};
  }
  if (study.policies.empty()) study.policies = sim::simulated_policies();
  if (!with_peers) std::erase_if(study.policies, is_peer);
  study.goodput = !arguments.no_goodput && arguments.input.crowd == 0;
  study.sizing = !arguments.no_sizing && arguments.input.crowd == 0;

  auto changes = sim::parse_events(arguments.events, study.fleet.with(study.fleet.replicas));
  if (!changes) return changes.error();
  sim::Scenario& scenario = study.scenario;
  scenario.changes = std::move(*changes);
  scenario.limits.queue.timeout = from_seconds(arguments.queue_timeout_seconds);
  scenario.limits.cache_wait_max = from_seconds(arguments.cache_wait_seconds);
  scenario.silence_timeout = from_seconds(arguments.silence_timeout_seconds);
  scenario.gateways.delay = from_seconds(arguments.sharing_delay_seconds);
  scenario.gateways.sharing = !arguments.no_sharing;
  scenario.stream = !arguments.plain_replies;
  scenario.reply_usage = !arguments.no_usage;
  scenario.engine_metrics = !arguments.no_engine_metrics;
  scenario.seed = arguments.input.seed;
  return study;
}

sim::Progress progress_on_stderr() {
  return [next = Clock::now() + task_report_interval](std::size_t done, std::size_t tasks) mutable {
    if (Clock::now() < next) return;
    next = Clock::now() + task_report_interval;
    fmt::print(stderr, "simulating: {} of {} tasks done\n", done, tasks);
  };
}

Result<> write_page(const std::string& path, const std::string& page) {
  std::ofstream file(path, std::ios::binary);
  file << page;
  file.close();
  if (!file) return Error{fmt::format("cannot write {}: {}", path, std::generic_category().message(errno))};
  return {};
}

int simulate(const SimulateArguments& arguments) {
  auto study = study_of(arguments);
  if (!study) return fail(exit_usage, study.error());
  const auto input = load_input(arguments.input, study->fleet.replicas, Length::steady);
  if (!input) return fail(exit_usage, input.error());
  for (const std::string& note : input->traffic.workload.notes) fmt::print(stderr, "{}\n", note);
  study->requests_per_second = input->requests_per_second;
  study->slo = input->slo;
  if (arguments.enforce_slo) {
    study->scenario.limits.slo = {.first_token = input->slo.ttft, .per_token = input->slo.per_token};
  }

  sim::Report report = sim::run_study(input->traffic, *study, progress_on_stderr());
  report.workload = input->name;
  fmt::print("{}", arguments.json ? sim::json_of(report) : sim::table_of(report));
  if (arguments.html_path.empty()) return exit_success;
  const auto written =
      write_page(arguments.html_path, sim::html_report(report, sim::facts_of(*study, arguments.events)));
  return written ? exit_success : fail(exit_failure, written.error());
}

std::vector<Option> fleet_options(sim::FleetShape& fleet) {
  sim::EngineSettings& engine = fleet.engine;
  return {number_option("--replicas", "The fleet's size", fleet.replicas, 1, 1000),
          number_option("--slow-replicas", "How many of them run at half speed", fleet.slow_replicas, 0, 1000),
          number_option("--prefill-replicas", "Compare with a fleet in which so many only prefill",
                        fleet.prefill_replicas, 0, 999),
          number_option("--transfer-seconds", "For each token of KV that comes from another replica",
                        engine.transfer_seconds, 0, 1),
          number_option("--cache-tokens", "Each replica's KV cache", engine.cache_tokens, 16, 100'000'000),
          number_option("--page-tokens", "The unit in which it is reused", engine.page_tokens, 1, 65'536),
          switch_option("--evict-whole-runs", "Evict all the tokens back to a fork at once, as SGLang does",
                        engine.evicts_whole_runs),
          number_option("--max-sequences", "Requests that an engine runs at once", engine.sequences_max, 1, 65'536),
          number_option("--max-step-tokens", "Tokens that it computes in a step", engine.step_tokens_max, 1, 1'000'000),
          number_option("--step-seconds", "A step's fixed time", engine.step_seconds, 0, 10),
          number_option("--token-seconds", "Added for each token prefilled or decoded", engine.token_seconds, 1e-8, 1),
          number_option("--attention-seconds", "Added for each token prefilled, times its position",
                        engine.attention_seconds, 0, 1e-4),
          number_option("--kv-read-seconds", "Added for each token of context that decoding reads",
                        engine.kv_read_seconds, 0, 1e-4),
          number_option("--speed", "Divides every step's time", engine.speed, 0.01, 100)};
}

std::vector<Option> gateway_options(SimulateArguments& arguments) {
  sim::Scenario& scenario = arguments.study.scenario;
  return {
      with_choices(
          list_option("--policy", "NAME", fmt::format("One of {}; all by default", fmt::join(policy_choices(), ", ")),
                      arguments.study.policies),
          policy_choices()),
      number_option("--prefix-length", "Characters that prefix-hash hashes", scenario.policy.prefix_length, 1,
                    1U << 24U),
      number_option("--concurrency-threshold", "Requests in flight at which prefix-hash spills",
                    scenario.policy.concurrency_threshold, 1, 1'000'000),
      number_option("--max-in-flight", "Requests on a replica before the gateway queues; 0 for no limit",
                    scenario.limits.in_flight_max, 0, 1'000'000),
      number_option("--queue-timeout", "Seconds that a request may wait there", arguments.queue_timeout_seconds, 0.001,
                    86'400),
      number_option("--cache-wait", "Seconds that a turn may wait for room in thrashing caches; 0 for no such wait",
                    arguments.cache_wait_seconds, 0, 86'400),
      switch_option("--enforce-slo", "Refuse what would miss the SLO, as a pool's slo does", arguments.enforce_slo),
      number_option("--silence-timeout", "Seconds that the gateway waits on a hung replica",
                    arguments.silence_timeout_seconds, 0.001, 86'400),
      number_option("--gateways", "Gateways, over which requests are spread at random", scenario.gateways.count, 1, 64),
      number_option("--sharing-delay", "Seconds until the others have a gateway's batch",
                    arguments.sharing_delay_seconds, 0, 60),
      switch_option("--no-sharing", "The gateways share no state", arguments.no_sharing),
      list_option(
          "--event", "EVENT",
          "add:TIME:COUNT, slow:TIME:REPLICA:FACTOR, restart:TIME:REPLICA, fail:TIME:REPLICA:SECONDS:STATUS, or "
          "one of crash, hang, sleep, empty and break with :TIME:REPLICA:SECONDS",
          arguments.events),
      switch_option("--keep-warm", "Keep the static parts of prompts warm, as keep_warm: auto does",
                    scenario.keep_warm),
      switch_option("--pull-prefixes", "Replicas can load a prefix from each other",
                    scenario.limits.split.pulls_prefixes),
      switch_option("--session-hints", "Requests name their session", scenario.session_hints),
      switch_option("--plain-replies", "Do not stream, so the gateway sees no first token", arguments.plain_replies),
      switch_option("--no-usage", "Replies carry no token counts", arguments.no_usage),
      switch_option("--no-engine-metrics", "The gateway cannot read the engines' metrics", arguments.no_engine_metrics),
      number_option("--direct-share", "The share of sessions that bypass the gateway", scenario.direct_share, 0, 1),
      number_option("--direct-replicas", "They go to the first so many replicas; 0 for all", scenario.direct_replicas,
                    0, 1000)};
}

std::vector<Option> output_options(SimulateArguments& arguments) {
  return {switch_option("--no-goodput", "Skip the search for the highest rate", arguments.no_goodput),
          switch_option("--no-sizing", "Skip the search for the fewest replicas", arguments.no_sizing),
          without_default(number_option("--threads", "Policies to run at once; one for each core by default",
                                        arguments.study.threads, 1, 1024)),
          text_option("--html", "FILE", "Also write a page with plots", arguments.html_path),
          switch_option("--json", "Print JSON instead of a table", arguments.json)};
}

}  // namespace

Command simulate_command() {
  auto arguments = std::make_shared<SimulateArguments>();
  std::vector<Option> options = workload_options(arguments->input);
  for (const auto& more :
       {fleet_options(arguments->study.fleet), gateway_options(*arguments), output_options(*arguments)}) {
    options.insert(options.end(), more.begin(), more.end());
  }
  options.push_back(switch_option("--like-gateway", "Take the fleet's size, caches and speeds from a running gateway",
                                  arguments->like_gateway));
  options.push_back(text_option("--pool", "NAME", "Which of its pools", arguments->pool));
  options = with_admin_options(std::move(options), arguments->admin);
  for (Option& option : options) {
    option.store = [store = std::move(option.store), name = option.name,
                    &given = arguments->given_flags](const std::string& value) {
      given.insert(name);
      return store(value);
    };
  }
  return {.name = "simulate",
          .summary = "Compare routing policies on a workload or your own trace, in virtual time",
          .example =
              "warmroute simulate --workload agents --replicas 8\n"
              "warmroute simulate --trace traffic.jsonl --policy auto --policy random",
          .options = std::move(options),
          .run = [arguments] { return simulate(*arguments); }};
}

}  // namespace warmroute::app
