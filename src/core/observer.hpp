#pragma once

#include <span>

#include "core/policy/policy.hpp"

namespace warmroute::core {

// One placement, as the Router saw it just before charging the load.
struct Decision {
  Ticket ticket;
  const Situation& situation;
  std::span<const Reach> reach;   // by replica, candidates or not
  std::span<const double> costs;  // by candidate; empty under a policy that has none
  const Candidate& chosen;
  Reason reason;
  Wait waited = Wait::none;
  bool only_decodes = false;
};

// Is told of every placement, retries included, and changes nothing.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void placed(const Decision& decision) = 0;
  // By another gateway.
  virtual void placed_elsewhere(const Fingerprint& prompt, Time now) = 0;
};

}  // namespace warmroute::core
