// What the router makes of hints, engine metrics, plain replies and slots.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "base/random.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

Fingerprint hinted(Hash hint, const std::vector<Part>& parts) {
  auto prompt = prompt_of(parts);
  prompt.hint = hint;
  return prompt;
}

TEST(Hint, KeepsUnrelatedPromptsTogether) {
  Bench bench(4);
  const ReplicaId home = bench.serve(hinted(7, {{0, 500}})).replica;
  for (std::uint64_t id = 1; id < 10; ++id) {
    const Grant grant = bench.serve(hinted(7, {{id, 500}}));
    EXPECT_EQ(grant.replica, home);
    EXPECT_EQ(grant.reason, Reason::hint);
  }
  EXPECT_NE(bench.serve(hinted(8, {{99, 500}})).replica, home);
}

TEST(Hint, YieldsUnderOverload) {
  Bench bench(4);
  for (std::uint64_t id = 0; id < 100; ++id) bench.start(hinted(7, {{id, 500}}));
  for (ReplicaId id = 0; id < 4; ++id) EXPECT_LT(bench.router.fleet()[id].load.in_flight(), 40);
}

TEST(Hint, YieldsToAConversationsOwnHistory) {
  Bench bench(2);
  const ReplicaId home = bench.serve(prompt_of({{1, 5000}})).replica;
  ASSERT_NE(bench.serve(hinted(7, {{2, 5000}})).replica, home);
  EXPECT_EQ(bench.serve(hinted(7, {{1, 5000}, {3, 100}})).replica, home);
}

TEST(EngineMetrics, LoadThatOthersSentIsAvoidedUntilItsReportsStop) {
  Bench bench(2);
  bench.router.observe(0, EngineReport{.running = 30, .waiting = 0}, bench.now);
  for (std::uint64_t id = 0; id < 5; ++id) EXPECT_EQ(bench.serve(prompt_of({{id, 500}})).replica, 1);
  bench.now += 1min;
  EXPECT_EQ(bench.serve(prompt_of({{9, 500}})).replica, 0);
}

TEST(EngineMetrics, OurOwnRequestsAreNotTakenForOthers) {
  Bench bench(1);
  for (std::uint64_t id = 0; id < 20; ++id) bench.start(prompt_of({{id, 500}}));
  bench.router.observe(0, EngineReport{.running = 15, .waiting = 6}, bench.now);
  EXPECT_EQ(bench.router.fleet()[0].load.foreign_requests(bench.now), 0);
}

TEST(EngineMetrics, CountersGiveCapacityAndTokenSizeWhenRepliesHaveNoUsage) {
  constexpr std::uint32_t nominal_tokens = 2000;
  constexpr std::uint32_t real_tokens = 3000;
  constexpr std::size_t documents_held = 50;
  Bench bench(1);
  Random random(1);
  std::deque<std::uint64_t> engine;
  EngineReport report{.prompt_tokens_total = 0, .cached_tokens_total = 0};
  for (int count = 0; count < 3000; ++count) {
    if (count % 10 == 0) bench.router.observe(0, report, bench.now);
    const auto document = random.below(120);
    *report.prompt_tokens_total += real_tokens;
    *report.cached_tokens_total += std::erase(engine, document) * real_tokens;
    engine.push_front(document);
    if (engine.size() > documents_held) engine.pop_back();
    bench.router.finish(bench.start(prompt_of({{document, nominal_tokens}})).ticket, Outcome::served, {}, bench.now);
  }
  const CacheLearner& learner = bench.router.fleet()[0].learner;
  EXPECT_NEAR(learner.bytes_per_token(), 8.0 / 3, 0.05);
  EXPECT_NEAR(learner.capacity_tokens() / real_tokens, documents_held, 8);
}

TEST(EngineMetrics, WhatOthersComputePushesOurPromptsOut) {
  Bench bench(1);
  const auto ours = prompt_of({{1, 1000}});
  EngineReport report{.cache_tokens = 100'000, .running = 10, .prompt_tokens_total = 0, .cached_tokens_total = 0};
  bench.router.observe(0, report, bench.now);
  bench.serve(ours);
  for (std::uint64_t id = 2; id < 40; ++id) bench.serve(prompt_of({{id, 100}}));
  report.prompt_tokens_total = 500'000;
  bench.router.observe(0, report, bench.now);
  EXPECT_EQ(bench.serve(ours).expected_cached_tokens, 0);
}

TEST(EngineMetrics, RequestsThatNoGaugeCaughtAreStillOthers) {
  Bench bench(1);
  const auto ours = prompt_of({{1, 1000}});
  EngineReport report{.cache_tokens = 100'000, .prompt_tokens_total = 0, .cached_tokens_total = 0, .requests_total = 0};
  bench.router.observe(0, report, bench.now);
  bench.serve(ours);
  for (std::uint64_t id = 2; id < 40; ++id) bench.serve(prompt_of({{id, 100}}));
  report.prompt_tokens_total = 500'000;
  report.requests_total = 300;
  bench.router.observe(0, report, bench.now);
  EXPECT_EQ(bench.serve(ours).expected_cached_tokens, 0);
}

TEST(LoadedModels, AreNotLoadedAgainElsewhereUntilTheirReplicaIsOverloaded) {
  Bench bench(3);
  for (ReplicaId id = 0; id < 3; ++id) bench.router.observe_loaded(id, std::vector<std::string>{id == 2 ? "m" : "x"});
  for (std::uint64_t id = 0; id < 5; ++id) {
    const Grant grant = bench.serve(prompt_of({{id, 500}}));
    EXPECT_EQ(grant.replica, 2);
    EXPECT_EQ(grant.reason, Reason::loaded);
  }
  for (std::uint64_t id = 10; id < 60; ++id) bench.start(prompt_of({{id, 100}}));
  EXPECT_LT(bench.router.fleet()[2].load.in_flight(), 40);
}

TEST(LoadedModels, OutrankASessionsOldReplica) {
  Bench bench(2);
  const ReplicaId home = bench.serve(hinted(7, {{1, 500}})).replica;
  bench.router.observe_loaded(home, std::vector<std::string>());
  bench.router.observe_loaded(1 - home, std::vector<std::string>{"m"});
  EXPECT_NE(bench.serve(hinted(7, {{1, 500}, {2, 100}})).replica, home);
}

TEST(PlainReplies, PrefillSpeedIsFoundFromWholeDurations) {
  constexpr double work_per_second = 5000;
  Bench bench(1);
  Random random(1);
  for (std::uint64_t id = 0; id < 200; ++id) {
    auto prompt = prompt_of({{id, 500 + static_cast<std::uint32_t>(random.below(5000))}});
    prompt.stream = false;
    const auto output_tokens = 10 + static_cast<std::uint32_t>(random.below(300));
    const Ticket ticket = bench.start(prompt).ticket;
    bench.now += from_seconds((prefill_work(0, prompt.size_bytes) / work_per_second) + (output_tokens * 0.03) +
                              random.uniform());
    bench.router.finish(ticket, Outcome::served, {.output_tokens = output_tokens}, bench.now);
  }
  EXPECT_NEAR(bench.router.fleet()[0].load.work_per_second(), work_per_second, work_per_second / 10);
}

class Slots : public testing::Test {
 protected:
  Slots() {
    for (ReplicaId id = 0; id < 2; ++id) bench.router.observe(id, EngineReport{.slots = 2}, bench.now);
  }

  Bench bench{2};
};

TEST_F(Slots, ABusySlotSharesNothing) {
  bench.router.observe(1, Probe::unreachable, bench.now);
  const auto prompt = prompt_of({{1, 1000}});
  const auto first = bench.start(prompt);
  const auto second = bench.start(prompt);
  EXPECT_EQ(second.grant->expected_cached_tokens, 0);
  bench.finish(first.ticket, prompt);
  EXPECT_EQ(bench.start(prompt).grant->expected_cached_tokens, 1000);
}

TEST_F(Slots, AColdPromptTakesAFreeSlotOnABusyReplicaRatherThanOverwriteOneInUse) {
  bench.router.observe(1, Probe::failed, bench.now);
  for (std::uint64_t id = 0; id < 6; ++id) ASSERT_EQ(bench.serve(prompt_of({{id % 2, 1000}})).replica, 0);
  bench.router.observe(1, Probe::passed, bench.now);
  ASSERT_EQ(bench.start(prompt_of({{2, 1000}})).grant->replica, 1);
  EXPECT_EQ(bench.start(prompt_of({{3, 1000}})).grant->replica, 1);
}

}  // namespace
}  // namespace warmroute::core
