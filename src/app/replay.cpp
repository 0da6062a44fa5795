#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>

#include "app/api_key.hpp"
#include "app/commands.hpp"
#include "app/descriptor_limit.hpp"
#include "app/stop_signal.hpp"
#include "app/workload_options.hpp"
#include "lab/sim/report.hpp"
#include "lab/traffic/sender.hpp"

namespace warmroute::app {
namespace {

constexpr Duration progress_interval = 3s;
constexpr double all_at_once = 1e12;  // requests a second

struct ReplayArguments {
  WorkloadArguments input;
  std::uint32_t replicas = 8;
  std::string url;
  std::string model;
  std::string api_key_variable;
  std::string api = "chat";
  double speed = 1;
  double timeout_seconds = 600;
  bool ignore_eos = false;
  bool json = false;
};

Result<traffic::Target> target_of(const ReplayArguments& arguments) {
  if (arguments.url.empty()) return Error{"say where to send the requests, as in --url http://127.0.0.1:8080"};
  const auto url = parse_url(arguments.url);
  if (!url) return Error{"--url: " + url.error().message};
  if (const auto known = check_name("API", arguments.api, {"chat", "completions"}); !known) return known.error();
  const auto key = api_key_in(arguments.api_key_variable);
  if (!key) return key.error();
  return traffic::Target{.url = *url,
                         .model = arguments.model,
                         .patience = from_seconds(arguments.timeout_seconds),
                         .api_key = *key,
                         .api = arguments.api == "chat" ? traffic::Api::chat : traffic::Api::completions,
                         .ignore_eos = arguments.ignore_eos};
}

Result<Input> input_of(const ReplayArguments& arguments) {
  auto input = load_input(arguments.input, arguments.replicas, Length::exact);
  if (!input) return input;
  if (arguments.input.trace.empty() && !input->requests_per_second && arguments.input.crowd == 0) {
    return Error{"a built-in workload needs --rate, in requests a second, or --crowd; or give --trace"};
  }
  const std::string& log = input->traffic.workload.bodies_path;
  if (std::error_code ignored; !log.empty() && !std::filesystem::is_regular_file(log, ignored)) {
    return Error{fmt::format("{}: bodies are read again as they fall due; save the log to a file", log)};
  }
  return input;
}

sim::Workload schedule_of(const Input& input, double speed) {
  sim::Workload workload = sim::at_rate(input.traffic, input.requests_per_second.value_or(all_at_once));
  for (sim::Session& session : workload.sessions) {
    for (sim::Turn& turn : session.turns) turn.delay = from_seconds(to_seconds(turn.delay) / speed);
  }
  return workload;
}

traffic::Sent send_with_progress(const sim::Workload& workload, const traffic::Target& target) {
  const StopSignal stop;
  const std::size_t requests = traffic::count_to_send(workload);
  Time next = Clock::now() + progress_interval;
  return traffic::send(workload, target, [&](const traffic::Progress& progress) {
    if (Clock::now() >= next) {
      next += progress_interval;
      fmt::print(stderr, "replaying: {} of {} sent, {} ended, {} failed\n", progress.sent, requests, progress.ended,
                 progress.failed);
    }
    return !stop.arrived();
  });
}

sim::Report report_of(const ReplayArguments& arguments, const Input& input, const traffic::Sent& sent) {
  // An interrupted run may not have got past the planned warm-up.
  const std::size_t warm_up = std::min(input.traffic.warm_up_requests, sent.records.size() / 3);
  const sim::Measurement run = sim::measure(sent.records, warm_up, input.slo, 0);
  const auto asked = input.requests_per_second;
  return {.source = arguments.url,
          .workload = input.name,
          .requests_per_second = asked ? *asked * arguments.speed : run.requests_per_second,
          .crowd = arguments.input.crowd,
          .ceiling_hit_rate = sim::ceiling_hit_rate(input.traffic.workload, sent.records, warm_up),
          .slo = input.slo,
          .seed = arguments.input.seed,
          .policies = {{.policy = "replay", .measurement = run}}};
}

double lateness_seconds(std::vector<Duration> lateness, std::size_t percent) {
  if (lateness.empty()) return 0;
  std::ranges::sort(lateness);
  return to_seconds(lateness[((lateness.size() * percent) - 1) / 100]);
}

void print_report_json(const sim::Report& report, const traffic::Sent& sent, bool interrupted) {
  auto json = nlohmann::ordered_json::parse(sim::json_of(report));
  json["sender_late_p99_seconds"] = lateness_seconds(sent.lateness, 99);
  json["sender_late_max_seconds"] = lateness_seconds(sent.lateness, 100);
  json["failures_by_cause"] = sent.failures;
  json["interrupted"] = interrupted;
  fmt::print("{}\n", json.dump(2));
}

void print_table(const sim::Report& report, const traffic::Sent& sent, bool interrupted) {
  fmt::print("{}The sender ran late by {:.1f} ms at p99, and {:.1f} ms at most.\n", sim::table_of(report),
             1000 * lateness_seconds(sent.lateness, 99), 1000 * lateness_seconds(sent.lateness, 100));
  for (const auto& [cause, count] : sent.failures) fmt::print("{} failed: {}\n", count, cause);
  const sim::Summary& summary = report.policies.front().measurement.summary;
  if (!summary.hit_rate && summary.failures < summary.requests) fmt::print("No reply counted its cached tokens.\n");
  if (interrupted) fmt::print("Interrupted: this covers the {} requests that had ended.\n", sent.records.size());
}

int replay(const ReplayArguments& arguments) {
  auto target = target_of(arguments);
  if (!target) return fail(exit_usage, target.error());
  const auto input = input_of(arguments);
  if (!input) return fail(exit_usage, input.error());
  const sim::Workload workload = schedule_of(*input, arguments.speed);
  for (const std::string& note : workload.notes) fmt::print(stderr, "{}\n", note);
  if (target->model.empty() && workload.bodies_path.empty()) {
    const auto model = traffic::first_model(*target);
    if (!model) {
      return fail(exit_failure, {fmt::format("{}/v1/models: {}; check --url and --api-key-env, or give --model",
                                             to_string(target->url), model.error().message)});
    }
    target->model = *model;
  }
  raise_descriptor_limit();
  const traffic::Sent sent = send_with_progress(workload, *target);
  const bool interrupted = sent.records.size() < traffic::count_to_send(workload);
  (arguments.json ? print_report_json : print_table)(report_of(arguments, *input, sent), sent, interrupted);
  return !interrupted && std::ranges::any_of(sent.records, &sim::Record::succeeded) ? exit_success : exit_failure;
}

}  // namespace

Command replay_command() {
  auto arguments = std::make_shared<ReplayArguments>();
  std::vector<Option> options{
      text_option("--url", "URL", "The server's base URL", arguments->url),
      text_option("--model", "NAME", "The model to ask for; by default the first listed, or a logged body's own",
                  arguments->model),
      text_option("--api-key-env", "NAME", "The environment variable that holds the API key",
                  arguments->api_key_variable),
      with_choices(text_option("--api", "NAME", "chat or completions", arguments->api), {"chat", "completions"}),
      number_option("--speed", "Divides every pause of the schedule", arguments->speed, 0.5, 1e6),
      number_option("--timeout", "Seconds of silence after which a request fails", arguments->timeout_seconds, 0.001,
                    86'400),
      number_option("--replicas", "The fleet that a built-in workload is sized for", arguments->replicas, 1, 1000),
      switch_option("--ignore-eos", "Ask the engine to write every token of max_tokens", arguments->ignore_eos),
      switch_option("--json", "Print JSON instead of a table", arguments->json)};
  std::ranges::copy(workload_options(arguments->input), std::back_inserter(options));
  return {.name = "replay",
          .summary = "Send a workload or your own trace to any OpenAI-compatible server, and measure it",
          .example =
              "warmroute replay --url http://127.0.0.1:8080 --workload chat --rate 5 --requests 500\n"
              "warmroute replay --url http://gpu1:8000 --trace traffic.jsonl --speed 10",
          .options = std::move(options),
          .run = [arguments] { return replay(*arguments); }};
}

}  // namespace warmroute::app
