#pragma once

#include <vector>

#include "core/policy/policy.hpp"

namespace warmroute::core {

// One candidate as it stands now. Work is in the units of prefill_work.
struct Standing {
  double credit_bytes = 0;  // of the prompt, what it holds and half of what it may hold
  double requests = 0;      // ours and others'
  double foreign_requests = 0;
  double running_bytes = 0;
  double queued_work = 0;
  double work_per_second = 0;  // 0 if not measured, as is the next
  double tokens_per_second = 0;
};

// The candidates, and the means to compare each with. Read in one pass, since a replica's state is spread out.
struct FleetView {
  std::vector<Standing> standings;  // by candidate
  double best_credit_bytes = 0;
  double mean_requests = 0;
  double requests_per_byte = 0;  // of the prompts in flight
  double work_per_second = 0;
  double tokens_per_second = 0;
  double output_tokens = 0;

  void survey(const Situation& situation);

  // How many times longer than the mean a prefill takes there.
  [[nodiscard]] double slowness(const Standing& standing) const;
  // The time that a reply would lose on a replica that decodes far more slowly than the rest, as work.
  [[nodiscard]] double decode_lag(const Standing& standing) const;
  // The wait for a free slot, on an engine that has slots, as work.
  [[nodiscard]] double slot_wait(const Standing& standing, std::uint32_t slots) const;
};

}  // namespace warmroute::core
