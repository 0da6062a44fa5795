#include "core/policy/policy.hpp"

#include <algorithm>
#include <utility>

#include "base/random.hpp"
#include "core/policy/auto_policy.hpp"

namespace warmroute::core {
namespace {

class RandomPolicy final : public Policy {
 public:
  explicit RandomPolicy(std::uint64_t seed) : random_(seed) {}

  Choice choose(const Situation& situation) override {
    return {&situation.candidates[random_.below(situation.candidates.size())], Reason::random};
  }

 private:
  Random random_;
};

// Taking the longest-waiting replica keeps a separate rotation for each model, with no counter for any.
class RoundRobinPolicy final : public Policy {
 public:
  Choice choose(const Situation& situation) override {
    const auto turn = [](const Candidate& candidate) { return candidate.replica->last_ticket; };
    return {&*std::ranges::min_element(situation.candidates, {}, turn), Reason::round_robin};
  }
};

class LeastOutstandingPolicy final : public Policy {
 public:
  Choice choose(const Situation& situation) override {
    return {&least_outstanding(situation.candidates), Reason::least_outstanding};
  }
};

// SageMaker's PREFIX_AWARE. Its hash is unpublished; rendezvous hashing moves the fewest keys as replicas come and go.
class PrefixHashPolicy final : public Policy {
 public:
  explicit PrefixHashPolicy(std::uint32_t concurrency_threshold) : concurrency_threshold_(concurrency_threshold) {}

  Choice choose(const Situation& situation) override {
    const Hash key = situation.prompt.head_hash;
    if (key == 0) return {&least_outstanding(situation.candidates), Reason::load};
    const auto score = [key](const Candidate& candidate) { return chain(key, candidate.replica->key); };
    const Candidate& home = *std::ranges::max_element(situation.candidates, {}, score);
    if (home.in_flight() < concurrency_threshold_) return {&home, Reason::prefix_hash};
    const Candidate& idlest = least_outstanding(situation.candidates);
    return {&idlest, &idlest == &home ? Reason::prefix_hash : Reason::spill};
  }

 private:
  std::uint32_t concurrency_threshold_;
};

}  // namespace

const Candidate& least_outstanding(std::span<const Candidate> candidates) {
  return *std::ranges::min_element(candidates, {}, [](const Candidate& candidate) {
    return std::pair(candidate.in_flight(), candidate.replica->last_ticket);
  });
}

std::unique_ptr<Policy> make_policy(const PolicySettings& settings, std::uint64_t seed) {
  switch (settings.kind) {
    case PolicyKind::random: return std::make_unique<RandomPolicy>(seed);
    case PolicyKind::round_robin: return std::make_unique<RoundRobinPolicy>();
    case PolicyKind::least_outstanding: return std::make_unique<LeastOutstandingPolicy>();
    case PolicyKind::prefix_hash: return std::make_unique<PrefixHashPolicy>(settings.concurrency_threshold);
    case PolicyKind::automatic: break;
  }
  return std::make_unique<AutoPolicy>();
}

}  // namespace warmroute::core
