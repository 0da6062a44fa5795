#include "lab/sim/peers.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <limits>
#include <tuple>

namespace warmroute::sim {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// One replica, for one request. Amounts are in tokens.
struct Offer {
  const core::Candidate* candidate = nullptr;
  const Engine* engine = nullptr;
  double matched_share = 0;
  double uncached = 0;
  double queued = 0;
  double running = 0;
};

using Offers = std::span<const Offer>;

// Every peer gets the best tie-break that we know of.
template <class Cost>
const core::Candidate& cheapest(Offers offers, Cost cost) {
  const auto rank = [&](const Offer& offer) {
    return std::tuple(cost(offer), offer.candidate->in_flight(), offer.candidate->replica->last_ticket);
  };
  return *std::ranges::min_element(offers, {}, rank)->candidate;
}

const core::Candidate& llm_d(Offers offers) {
  const auto waiting = [](const Offer& offer) { return static_cast<double>(offer.engine->waiting()); };
  const double shortest = waiting(std::ranges::min(offers, {}, waiting));
  const double longest = waiting(std::ranges::max(offers, {}, waiting));
  return cheapest(offers, [&](const Offer& offer) {
    const double queue_score = longest > shortest ? (longest - waiting(offer)) / (longest - shortest) : 1;
    return -((3 * offer.matched_share) + (2 * queue_score) + (2 * (1 - offer.engine->cache().held_share())));
  });
}

const core::Candidate& llm_d_optimised(Offers offers) {
  constexpr double sticky_share = 0.8;
  constexpr double seconds_behind_max = 18;
  double sticky_seconds = infinity;
  double other_seconds = infinity;
  for (const Offer& offer : offers) {
    const EngineSettings& settings = offer.engine->settings();
    double& least = offer.matched_share >= sticky_share ? sticky_seconds : other_seconds;
    least = std::min(least, offer.queued * settings.token_seconds / settings.speed);
  }
  const bool stick = sticky_seconds <= other_seconds + seconds_behind_max;
  return cheapest(offers, [&](const Offer& offer) {
    return stick && offer.matched_share < sticky_share ? infinity : offer.queued + offer.uncached;
  });
}

const core::Candidate& dynamo(Offers offers) {
  return cheapest(offers, [](const Offer& offer) { return offer.queued + offer.uncached + offer.running; });
}

// With DYN_ROUTER_PREFILL_LOAD_SCALE at the value that did best on the routing benchmark's tuning set.
const core::Candidate& dynamo_tuned(Offers offers) {
  constexpr double prefill_scale = 16;
  return cheapest(offers,
                  [](const Offer& offer) { return (prefill_scale * (offer.queued + offer.uncached)) + offer.running; });
}

const core::Candidate& lmetric(Offers offers) {
  return cheapest(
      offers, [](const Offer& offer) { return (offer.queued + offer.uncached) * (offer.candidate->in_flight() + 1); });
}

class InformedPeer final : public core::Policy {
 public:
  using Formula = const core::Candidate& (*)(Offers);

  InformedPeer(Formula formula, const Oracle& oracle) : formula_(formula), oracle_(oracle) {}

  core::Choice choose(const core::Situation& situation) override {
    const std::vector<Chunk> prompt = oracle_.prompt_of(situation.prompt);
    const double tokens = tokens_in(prompt);
    offers_.clear();
    for (const core::Candidate& candidate : situation.candidates) {
      const Engine& engine = oracle_.engine(candidate.id);
      const Backlog backlog = oracle_.backlog(candidate.id);
      const double cached = engine.cache().cached_tokens(prompt);
      offers_.push_back({.candidate = &candidate,
                         .engine = &engine,
                         .matched_share = cached / tokens,
                         .uncached = std::max(1.0, tokens - cached),
                         .queued = static_cast<double>(backlog.prefill_tokens),
                         .running = static_cast<double>(backlog.prompt_tokens)});
    }
    return {&formula_(offers_), core::Reason::load};
  }

 private:
  Formula formula_;
  const Oracle& oracle_;
  std::vector<Offer> offers_;
};

// Remembers where it sent each prompt, and takes it to be there still.
class SglangPeer final : public core::Policy {
 public:
  explicit SglangPeer(const Oracle& oracle) : oracle_(oracle) {}

  core::Choice choose(const core::Situation& situation) override {
    const std::vector<Chunk> prompt = oracle_.prompt_of(situation.prompt);
    const core::Candidate& chosen = pick(situation.candidates, prompt);
    auto chunk = prompt.rbegin();
    while (chunk != prompt.rend() && sent_.insert(chain(chunk->hash, chosen.id)).second) ++chunk;
    return {&chosen, core::Reason::load};
  }

 private:
  const core::Candidate& pick(std::span<const core::Candidate> candidates, std::span<const Chunk> prompt) {
    constexpr std::uint32_t gap_max = 64;
    constexpr double ratio_max = 1.5;
    constexpr double matched_share_min = 0.3;
    const core::Candidate& idlest = core::least_outstanding(candidates);
    const std::uint32_t most = std::ranges::max(candidates, {}, &core::Candidate::in_flight).in_flight();
    if (most - idlest.in_flight() > gap_max && most > ratio_max * idlest.in_flight()) return idlest;

    const double tokens = tokens_in(prompt);
    offers_.clear();
    for (const core::Candidate& candidate : candidates) {
      const auto end = std::ranges::partition_point(
          prompt, [&](const Chunk& chunk) { return sent_.contains(chain(chunk.hash, candidate.id)); });
      offers_.push_back({.candidate = &candidate, .matched_share = tokens_in({prompt.begin(), end}) / tokens});
    }
    return cheapest(
        offers_, [](const Offer& offer) { return offer.matched_share > matched_share_min ? -offer.matched_share : 0; });
  }

  const Oracle& oracle_;
  boost::unordered_flat_set<Hash> sent_;
  std::vector<Offer> offers_;
};

}  // namespace

std::unique_ptr<core::Policy> make_peer(Peer peer, const Oracle& oracle) {
  switch (peer) {
    case Peer::llm_d: return std::make_unique<InformedPeer>(llm_d, oracle);
    case Peer::llm_d_optimised: return std::make_unique<InformedPeer>(llm_d_optimised, oracle);
    case Peer::dynamo: return std::make_unique<InformedPeer>(dynamo, oracle);
    case Peer::dynamo_tuned: return std::make_unique<InformedPeer>(dynamo_tuned, oracle);
    case Peer::lmetric: return std::make_unique<InformedPeer>(lmetric, oracle);
    case Peer::sglang: break;
  }
  return std::make_unique<SglangPeer>(oracle);
}

}  // namespace warmroute::sim
