#pragma once

#include <vector>

#include "core/policy/fleet_view.hpp"
#include "core/policy/policy.hpp"

namespace warmroute::core {

// Sends a request where it costs the fleet least. docs/internals/routing.md explains each term.
class AutoPolicy final : public Policy {
 public:
  Choice choose(const Situation& situation) override;
  [[nodiscard]] bool follows_caches() const override { return true; }
  [[nodiscard]] std::span<const double> costs() const override { return costs_; }

 private:
  void price(const Situation& situation, bool new_branch, double free_bytes);
  std::size_t prefer_ready(const Situation& situation, std::size_t chosen);
  [[nodiscard]] std::size_t prefer_speculative(const Situation& situation, std::size_t usual) const;
  [[nodiscard]] std::size_t cheapest(std::span<const Candidate> candidates) const;
  [[nodiscard]] bool overloaded(std::span<const Candidate> candidates, std::size_t hinted, std::size_t other) const;

  // Of the request being placed. They are members only to save allocations.
  FleetView fleet_;
  std::vector<double> costs_;  // by candidate
};

}  // namespace warmroute::core
