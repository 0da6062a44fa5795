#pragma once

#include <optional>

#include "app/command.hpp"
#include "lab/sim/slo.hpp"
#include "lab/sim/traffic.hpp"

namespace warmroute::app {

// What `simulate` and `replay` send, and how they judge it. A zero leaves the choice to the workload.
struct WorkloadArguments {
  std::string workload;
  std::string trace;
  std::string turns = "auto";
  std::string timestamps = "auto";
  double rate = 0;
  std::uint32_t crowd = 0;
  std::uint64_t requests = 0;
  std::uint64_t seed = 1;
  double slo_ttft_seconds = 0;
  double slo_per_token_seconds = 0.05;
};

std::vector<Option> workload_options(WorkloadArguments& arguments);

// A number that is not shown with a default, because leaving it out means something else.
Option without_default(Option option);
Option with_choices(Option option, std::vector<std::string> choices);

// An error that lists the `known` names, unless `name` is one of them.
Result<> check_name(std::string_view noun, const std::string& name, const std::vector<std::string>& known);

struct Input {
  std::string name;
  sim::Traffic traffic;
  std::optional<double> requests_per_second;  // as asked for, or else as recorded
  sim::Slo slo;
};

enum class Length : std::uint8_t {
  exact,   // no more requests than are measured, and a trace only once unless more are asked for
  steady,  // long enough for a steady state, with spare sessions to keep the load up to the end
};

// Built-in workloads are sized for `replicas`. A trace at its recorded rate has no warm-up and is not lengthened.
Result<Input> load_input(const WorkloadArguments& arguments, std::uint32_t replicas, Length length);

}  // namespace warmroute::app
