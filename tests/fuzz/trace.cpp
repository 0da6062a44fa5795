#include "lab/sim/trace.hpp"

#include "target.hpp"

void fuzz(std::string_view input) {
  const auto workload = warmroute::sim::read_trace(as_file(input));
  require(workload ? count_requests(*workload) > 0 : !workload.error().message.empty());
}
