#include "app/workload_options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "config/spelling.hpp"
#include "lab/sim/builtins.hpp"
#include "lab/sim/trace.hpp"

namespace warmroute::app {
namespace {

constexpr std::string_view default_workload = "mixed";
// Fewer requests than a fleet of this size gets would be too noisy.
constexpr std::size_t sized_replicas_min = 8;
constexpr std::size_t trace_requests_per_replica = 1000;

std::vector<std::string> listed(std::span<const std::string_view> names) { return {names.begin(), names.end()}; }

std::vector<std::string> builtin_names() {
  std::vector<std::string> names;
  for (const sim::Builtin& builtin : sim::builtins()) names.emplace_back(builtin.name);
  return names;
}

// A closed loop has many turns still to come when its last session starts.
std::size_t with_spare(std::size_t requests, sim::Loop loop, Length length) {
  if (length == Length::exact) return requests;
  return requests + (requests / (loop == sim::Loop::closed ? 2 : 10));
}

void set_length(sim::Traffic& traffic, std::size_t requests, Length length) {
  traffic.requests = requests;
  traffic.warm_up_requests = requests / 3;
  if (length == Length::exact) sim::keep_first(traffic.workload, requests);
}

// In a crowd, the requests to measure and to have in store. Its sessions have to be replaced a few times over.
std::pair<std::size_t, std::size_t> crowd_requests(const WorkloadArguments& arguments, const sim::Workload& sample,
                                                   std::size_t usual_requests) {
  const std::size_t generation = arguments.crowd * sim::count_requests(sample) / sample.sessions.size();
  const std::size_t requests = arguments.requests > 0 ? arguments.requests : std::max(usual_requests, 3 * generation);
  return {requests, (2 * requests) + (3 * generation)};
}

void set_crowd(sim::Traffic& traffic, std::size_t requests, std::uint32_t crowd) {
  set_length(traffic, requests, Length::steady);
  sim::make_crowd(traffic, crowd);
}

Result<Input> load_builtin(const WorkloadArguments& arguments, std::size_t replicas, Length length) {
  Input input{.name = arguments.workload.empty() ? std::string(default_workload) : arguments.workload};
  if (const auto known = check_name("workload", input.name, builtin_names()); !known) return known.error();
  const sim::Builtin& builtin = *std::ranges::find(sim::builtins(), input.name, &sim::Builtin::name);
  const std::size_t requests = arguments.requests > 0
                                   ? arguments.requests
                                   : builtin.requests_per_replica * std::max(replicas, sized_replicas_min);
  const auto generate = [&](std::size_t supply) {
    return sim::generate(builtin, static_cast<std::uint32_t>(replicas), supply, arguments.seed);
  };
  input.slo.ttft = builtin.slo_ttft;
  if (arguments.crowd > 0) {
    const auto [measured, supply] = crowd_requests(arguments, generate(builtin.requests_per_replica), requests);
    input.traffic.workload = generate(supply);
    set_crowd(input.traffic, measured, arguments.crowd);
    return input;
  }
  input.traffic.workload = generate(with_spare(requests, builtin.loop, length));
  set_length(input.traffic, requests, length);
  return input;
}

Result<Input> load_trace(const WorkloadArguments& arguments, std::size_t replicas, Length length) {
  for (const auto& known : {check_name("--turns", arguments.turns, listed(sim::trace_turns_names)),
                            check_name("--timestamps", arguments.timestamps, listed(sim::trace_times_names))}) {
    if (!known) return known.error();
  }
  const auto index_in = [](const auto& names, const std::string& name) {
    return std::ranges::find(names, name) - names.begin();
  };
  const sim::TraceReading reading{
      .turns = static_cast<sim::TraceReading::Turns>(index_in(sim::trace_turns_names, arguments.turns)),
      .times = static_cast<sim::TraceReading::Times>(index_in(sim::trace_times_names, arguments.timestamps))};
  auto trace = sim::read_trace(arguments.trace == "-" ? "/dev/stdin" : arguments.trace, reading);
  if (!trace) return trace.error();
  Input input{.name = arguments.trace, .requests_per_second = sim::recorded_rate(*trace), .slo = {.ttft = 5s}};
  if (arguments.crowd > 0) {
    const auto [measured, supply] = crowd_requests(arguments, *trace, sim::count_requests(*trace));
    trace->loop = sim::Loop::closed;
    input.requests_per_second.reset();
    input.traffic = sim::traffic_of_trace(std::move(*trace), supply, arguments.seed);
    set_crowd(input.traffic, measured, arguments.crowd);
    return input;
  }
  const bool as_recorded = input.requests_per_second && arguments.rate == 0;
  if (as_recorded) length = Length::exact;
  if (!input.requests_per_second && arguments.rate == 0)
    trace->notes.emplace_back(
        "all sessions start at once, so the trace has no rate of its own; give --rate or --crowd to choose the load");
  if (!as_recorded && input.requests_per_second) sim::spread_ties(*trace);
  std::size_t requests = sim::count_requests(*trace);
  if (length == Length::steady) requests = std::max(requests, trace_requests_per_replica * replicas);
  if (arguments.requests > 0) requests = arguments.requests;
  const std::size_t supply = with_spare(requests, trace->loop, length);
  input.traffic = sim::traffic_of_trace(std::move(*trace), supply, arguments.seed);
  set_length(input.traffic, requests, length);
  if (as_recorded) input.traffic.warm_up_requests = 0;
  return input;
}

}  // namespace

Option with_choices(Option option, std::vector<std::string> choices) {
  option.choices = std::move(choices);
  return option;
}

Option without_default(Option option) {
  option.default_text.clear();
  return option;
}

Result<> check_name(std::string_view noun, const std::string& name, const std::vector<std::string>& known) {
  if (std::ranges::find(known, name) != known.end()) return {};
  return Error{fmt::format("unknown {} {}{}\nChoose from: {}.", noun, config::quote(name),
                           config::did_you_mean(config::closest(name, known)), fmt::join(known, ", "))};
}

std::vector<Option> workload_options(WorkloadArguments& arguments) {
  return {
      with_choices(
          text_option("--workload", "NAME",
                      fmt::format("One of {}; {} by default", fmt::join(builtin_names(), ", "), default_workload),
                      arguments.workload),
          builtin_names()),
      text_option("--trace", "FILE", "A trace or a log of request bodies, in place of a workload; - for standard input",
                  arguments.trace),
      with_choices(
          text_option("--turns", "NAME",
                      "What a session's later lines in a trace hold: whole prompts, or what is added", arguments.turns),
          listed(sim::trace_turns_names)),
      with_choices(
          text_option("--timestamps", "UNIT", "What a trace's timestamps count: ms or s", arguments.timestamps),
          listed(sim::trace_times_names)),
      without_default(number_option("--rate", "Requests a second; a trace has its own", arguments.rate, 0.001, 1e6)),
      without_default(number_option("--crowd",
                                    "In place of a rate: so many sessions at a time, each replaced as it ends",
                                    arguments.crowd, 1, 100'000)),
      without_default(
          number_option("--requests", "How many to send, warm-up included", arguments.requests, 1, 10'000'000)),
      number_option("--seed", "Decides everything that is random", arguments.seed, 0, UINT64_MAX),
      without_default(number_option("--slo-ttft",
                                    "Seconds to the first token; by default 2, or 5 for agents and traces",
                                    arguments.slo_ttft_seconds, 1e-6, 86'400)),
      number_option("--slo-per-token", "Seconds for each later token", arguments.slo_per_token_seconds, 1e-6, 86'400)};
}

Result<Input> load_input(const WorkloadArguments& arguments, std::uint32_t replicas, Length length) {
  if (!arguments.workload.empty() && !arguments.trace.empty()) return Error{"give --workload or --trace, not both"};
  if (arguments.crowd > 0 && arguments.rate > 0) return Error{"give --rate or --crowd, not both"};
  auto input =
      arguments.trace.empty() ? load_builtin(arguments, replicas, length) : load_trace(arguments, replicas, length);
  if (!input) return input;
  if (arguments.rate > 0) input->requests_per_second = arguments.rate;
  if (arguments.slo_ttft_seconds > 0) input->slo.ttft = from_seconds(arguments.slo_ttft_seconds);
  input->slo.per_token = from_seconds(arguments.slo_per_token_seconds);
  return input;
}

}  // namespace warmroute::app
