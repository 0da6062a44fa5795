#pragma once

#include <memory>
#include <span>

#include "base/fingerprint.hpp"
#include "base/policy_settings.hpp"
#include "core/fleet/fleet.hpp"
#include "core/index/match.hpp"
#include "core/index/shadow_cache.hpp"

namespace warmroute::core {

// A replica that could take the request.
struct Candidate {
  ReplicaId id = 0;
  Reach reach;
  const Replica* replica = nullptr;
  const ShadowCache* cache = nullptr;

  [[nodiscard]] std::uint32_t in_flight() const { return replica->load.in_flight(); }
};

// The prefill that other gateways have placed, and of which we have yet to hear.
struct Unseen {
  double work = 0;
  double mean_work = 0;  // of one request
};

// What loading a prefix from another replica takes, as work.
struct PullCost {
  double fixed_work = 0;
  double work_per_byte = 0;

  // 0 if it is no quicker than computing those bytes.
  [[nodiscard]] double if_quicker(double held_bytes, double wanted_bytes) const {
    const double work = fixed_work + (work_per_byte * (wanted_bytes - held_bytes));
    return work < prefill_work(held_bytes, wanted_bytes) ? work : 0;
  }
};

struct Situation {
  const Fingerprint& prompt;
  std::span<const Stretch> stretches;
  std::span<const Candidate> candidates;  // never empty, and in order of id
  std::optional<ReplicaId> hinted;        // where the request's session key went last
  double requests_per_second = 0;         // the pool's, of late
  Time now;
  bool any_speculative = false;  // in the pool
  Unseen unseen;
  const PullCost* pull = nullptr;  // where replicas can
};

struct Choice {
  const Candidate* candidate = nullptr;
  Reason reason = Reason::load;
};

// Picks a replica. Eligibility, accounting and estimates are the Router's, and the same under every policy.
class Policy {
 public:
  Policy() = default;
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;
  virtual ~Policy() = default;

  virtual Choice choose(const Situation& situation) = 0;
  // Whether it goes by what replicas hold. Only then is a request made to wait for one of them.
  [[nodiscard]] virtual bool follows_caches() const { return false; }
  // Of the last choice, by candidate.
  [[nodiscard]] virtual std::span<const double> costs() const { return {}; }
};

std::unique_ptr<Policy> make_policy(const PolicySettings& settings, std::uint64_t seed);

// The fewest requests in flight; among equals, the one that has waited longest for a request.
const Candidate& least_outstanding(std::span<const Candidate> candidates);

}  // namespace warmroute::core
