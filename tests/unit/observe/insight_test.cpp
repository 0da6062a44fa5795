#include "observe/insight.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "../core/prompts.hpp"
#include "base/random.hpp"
#include "lab/sim/kv_cache.hpp"
#include "observe/event_log.hpp"

namespace warmroute::observe {
namespace {

using core::prompt_of;
using Workload = std::function<Fingerprint(Random&)>;

// A watched Router before the simulator's caches, which share no code with its estimates.
struct Site {
  Site(std::uint32_t replicas, std::uint64_t cache_tokens, PolicyKind policy = PolicyKind::automatic)
      : bench(replicas, {.kind = policy}) {
    bench.router.set_observer(&log);
    for (core::ReplicaId id = 0; id < replicas; ++id) {
      log.joined(id);
      bench.router.observe(id, EngineReport{.cache_tokens = cache_tokens}, bench.now);
      caches.emplace_back(cache_tokens, 16);
    }
  }

  void serve(const Fingerprint& prompt) {
    const auto admission = bench.start(prompt);
    std::vector<sim::Chunk> chunks;
    std::uint32_t start = 0;
    for (const Block& block : prompt.blocks)
      chunks.push_back({block.hash, (block.end_bytes - std::exchange(start, block.end_bytes)) / 4});
    sim::KvCache& cache = caches[admission.grant->replica];
    const auto hold = cache.acquire(chunks).value();
    cache.publish(hold, prompt.size_bytes / 4);
    cache.release(hold);
    bench.finish(admission.ticket, prompt, hold.found_tokens);
    const Usage usage{.prompt_tokens = prompt.size_bytes / 4, .cached_tokens = hold.found_tokens};
    const auto replica = admission.grant->replica;
    log.ended({.ticket = admission.ticket, .outcome = core::Outcome::served, .usage = usage, .replica = replica}, "",
              bench.now);
    Batch batch;
    log.take(batch);
    insight.read(batch);
  }

  Figures run(const Workload& workload, int requests = 3000) {
    Random random(7);
    for (int count = 0; count < requests; ++count) serve(workload(random));
    return insight.total();
  }

  core::Bench bench;
  EventLog log{bench.router, 1};
  Insight insight;
  std::vector<sim::KvCache> caches;
};

Workload documents(std::uint64_t count, std::uint32_t own_tokens = 64) {
  return [=](Random& random) {
    return prompt_of({{1, 256}, {2 + random.below(count), 1024}, {random.next(), own_tokens}});
  };
}

double share_of(std::string_view cause, const Figures& figures) {
  const Misses& misses = figures.measured.missed_tokens;
  const std::uint64_t all = std::accumulate(misses.begin(), misses.end(), std::uint64_t{0});
  EXPECT_EQ(all, figures.measured.prompt_tokens - figures.measured.cached_tokens);
  return *ratio(misses.at(static_cast<std::size_t>(std::ranges::find(miss_causes, cause) - miss_causes.begin())), all);
}

double hit_rate(const Figures& figures) {
  return *ratio(figures.measured.cached_tokens, figures.measured.prompt_tokens);
}

TEST(Misses, UnseenTextIsNew) { EXPECT_GE(share_of("new", Site(4, 100'000).run(documents(10, 500))), 0.9); }

TEST(Misses, ACacheThatIsTooSmallEvicts) { EXPECT_GE(share_of("evicted", Site(2, 10'000).run(documents(80, 0))), 0.9); }

TEST(Misses, SendingAPromptAwayFromItsHolderSpillsIt) {
  EXPECT_GE(share_of("spilled", Site(32, 1'000'000, PolicyKind::random).run(documents(20, 0))), 0.9);
}

TEST(Misses, ALostPredictionIsUnexplained) {
  EXPECT_EQ(attribute({.seen = 1, .held_anywhere = 1, .held_there = 1}, 1000, 100, 1), (Misses{0, 0, 0, 900}));
}

TEST(Misses, WhatIsLostToWholePagesIsNew) {
  EXPECT_EQ(attribute({.seen = 1, .held_anywhere = 1, .held_there = 1}, 1000, 528, 528), (Misses{472, 0, 0, 0}));
}

TEST(Misses, AlwaysAddUp) {
  Random random(1);
  for (int round = 0; round < 10'000; ++round) {
    std::array shares{random.uniform(), random.uniform(), random.uniform()};
    std::ranges::sort(shares);
    const auto prompt = static_cast<std::uint32_t>(random.below(3000));
    const auto cached = static_cast<std::uint32_t>(random.below(prompt + 1));
    const Misses misses =
        attribute({.seen = shares[2], .held_anywhere = shares[1], .held_there = shares[0]}, prompt, cached, 16);
    ASSERT_LE(std::ranges::max(misses), prompt);
    ASSERT_EQ(std::accumulate(misses.begin(), misses.end(), std::uint64_t{0}), prompt - cached);
  }
}

TEST(WhatIf, RandomRoutingIsEstimatedWithinFivePoints) {
  for (const auto& [replicas, count] : {std::pair(4U, 10U), std::pair(4U, 60U), std::pair(24U, 100U)}) {
    const Estimated estimated = Site(replicas, 20'000).run(documents(count)).estimated;
    const Figures real = Site(replicas, 20'000, PolicyKind::random).run(documents(count));
    EXPECT_NEAR(estimated.random_tokens / estimated.prompt_tokens, hit_rate(real), 0.05) << replicas << ' ' << count;
  }
}

TEST(WhatIf, OtherCacheSizesAreEstimatedWithinFivePoints) {
  const Estimated estimated = Site(2, 20'000).run(documents(150)).estimated;
  for (std::size_t scale = 0; scale < cache_scales.size(); ++scale) {
    const Figures real = Site(1, static_cast<std::uint64_t>(40'000 * cache_scales.at(scale))).run(documents(150));
    EXPECT_NEAR(estimated.pooled_tokens.at(scale) / estimated.prompt_tokens, hit_rate(real), 0.05) << scale;
  }
}

TEST(TopPrefixes, AreFoundAmongOneOffs) {
  Site site(4, 100'000);
  site.run([](Random& random) {
    const std::uint64_t start = random.below(4) == 0 ? 1 : 2 + random.below(5000);
    return prompt_of({{start, 512}, {random.next(), 64}});
  });
  const PrefixFigures top = site.insight.prefixes().top(1, site.bench.now).at(0);
  EXPECT_NEAR(top.tokens, 512, 1);
  EXPECT_NEAR(top.requests_per_second(site.bench.now), 1.25, 0.3);  // a quarter of five a second
  EXPECT_GT(top.cached_tokens / top.reported_tokens, 0.98);
}

TEST(KvSaved, IsWhatRunningRequestsShareAtMost) {
  core::Bench bench(1);
  for (int round = 0; round < 2; ++round) {
    std::vector<core::Ticket> tickets;
    for (std::uint64_t own = 2; own < 5; ++own) tickets.push_back(bench.start(prompt_of({{1, 640}, {own, 64}})).ticket);
    for (const core::Ticket ticket : tickets) bench.router.cancel(ticket, bench.now);
  }
  EXPECT_EQ(bench.router.index().cache(0).peak_shared_bytes(), 2 * 640 * nominal_bytes_per_token);
}

}  // namespace
}  // namespace warmroute::observe
