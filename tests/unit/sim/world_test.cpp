#include "lab/sim/world.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "lab/sim/generators.hpp"

namespace warmroute::sim {
namespace {

const Workload talks = generate(Conversations{.conversations = 20, .turns = {10, 10}}, 1);

Scenario fleet_of(std::size_t replicas) { return {.replicas = std::vector<EngineSettings>(replicas)}; }

TEST(World, TheSeedDecidesTheRun) {
  Scenario scenario = fleet_of(3);
  scenario.policy.kind = PolicyKind::random;
  const auto records = simulate(talks, scenario);
  EXPECT_TRUE(simulate(talks, scenario) == records);
  scenario.seed = 2;
  EXPECT_FALSE(simulate(talks, scenario) == records);
}

TEST(World, OneLargeCacheReachesTheCeiling) {
  const Summary summary = summarize(simulate(talks, fleet_of(1)));
  EXPECT_EQ(summary.requests, 200);
  EXPECT_EQ(summary.failures, 0);
  EXPECT_LE(summary.hit_rate, ceiling_hit_rate(talks));
  EXPECT_GT(summary.hit_rate, ceiling_hit_rate(talks) - 0.001);
}

TEST(World, OnlyAClosedLoopWaitsForReplies) {
  Workload workload{.sessions = {{.turns = {{{1, 100}, {2, 1000}, 1s}, {{3, 100}, {4, 10}, 2s}}}}};
  EXPECT_EQ(simulate(workload, fleet_of(1)).at(1).sent, 3s);
  workload.loop = Loop::closed;
  const auto records = simulate(workload, fleet_of(1));
  EXPECT_EQ(records.at(1).sent, records.at(0).finished + 2s);
}

TEST(World, ARestartFailsStartedRepliesAndMovesTheRest) {
  const Workload workload{
      .sessions = {{.turns = {{{1, 100}, {2, 5000}, 0s}}}, {.turns = {{{3, 60'000}, {4, 10}, 1s}}}}};
  Scenario scenario = fleet_of(1);
  scenario.changes = {{.time = 2s, .kind = Change::Kind::add}, {.time = 2s, .kind = Change::Kind::restart}};
  const auto records = simulate(workload, scenario);
  EXPECT_FALSE(records.at(0).succeeded);
  EXPECT_EQ(records.at(0).finished, 2s);
  EXPECT_TRUE(records.at(1).succeeded);
  EXPECT_EQ(records.at(1).replica, 1);
}

TEST(World, AStreamThatHasBegunDoesNotMoveFromASleeper) {
  const Workload workload{
      .sessions = {{.turns = {{{1, 100}, {2, 5000}, 0s}}}, {.turns = {{{3, 60'000}, {4, 10}, 1s}}}}};
  Scenario scenario = fleet_of(1);
  scenario.changes = {{.time = 2s, .kind = Change::Kind::add}, {.time = 2s, .kind = Change::Kind::sleep}};
  const auto records = simulate(workload, scenario);
  EXPECT_FALSE(records.at(0).succeeded);
  EXPECT_TRUE(records.at(1).succeeded);
}

TEST(World, TheRoutersQueueHoldsRequestsBack) {
  Scenario scenario = fleet_of(1);
  scenario.limits.in_flight_max = 1;
  auto records = simulate(generate(SharedPrefixes{.requests = 100}, 1), scenario);
  std::erase_if(records, [](const Record& record) { return !record.succeeded; });
  ASSERT_GT(records.size(), 5);
  EXPECT_LT(records.size(), 100);
  for (std::size_t next = 1; next < records.size(); ++next) {
    EXPECT_GT(records[next].first_token, records[next - 1].finished);
  }
}

TEST(World, RequestsFailWithNoReplicaOrTooSmallACache) {
  EXPECT_EQ(summarize(simulate(talks, fleet_of(0))).failures, 200);
  EXPECT_EQ(summarize(simulate(talks, {.replicas = {{.cache_tokens = 1000}}})).failures, 200);
}

}  // namespace
}  // namespace warmroute::sim
