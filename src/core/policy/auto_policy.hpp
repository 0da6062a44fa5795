#pragma once

#include <vector>

#include "core/policy/policy.hpp"

namespace warmroute::core {

// Sends a request where it costs the fleet least. docs/routing.md explains each term.
class AutoPolicy final : public Policy {
 public:
  Choice choose(const Situation& situation) override;

 private:
  [[nodiscard]] const Candidate& cheapest(std::span<const Candidate> candidates) const;

  std::vector<double> costs_;  // by candidate; kept to save an allocation
};

}  // namespace warmroute::core
