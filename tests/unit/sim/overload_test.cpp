#include <gtest/gtest.h>

#include <algorithm>

#include "lab/sim/builtins.hpp"
#include "lab/sim/generators.hpp"
#include "lab/sim/report.hpp"
#include "lab/sim/world.hpp"
#include "tenant_world.hpp"

namespace warmroute::sim {
namespace {

constexpr std::uint32_t knee = 58;  // of `agents` on two replicas

Traffic traffic_of(std::string_view name, std::size_t requests, std::size_t supply) {
  const Builtin& builtin = *std::ranges::find(builtins(), name, &Builtin::name);
  return {.workload = generate(builtin, 2, supply, 1), .requests = requests, .warm_up_requests = requests / 3};
}

Scenario two_replicas() { return {.replicas = std::vector<EngineSettings>(2)}; }

Scenario without_gate() {
  Scenario scenario = two_replicas();
  scenario.limits.cache_wait_max = {};
  return scenario;
}

std::vector<Record> run_agents(std::uint32_t crowd, const Scenario& scenario) {
  Traffic traffic = traffic_of("agents", 6000, 24'000);
  make_crowd(traffic, crowd);
  return simulate(traffic, 1, scenario);
}

Measurement measure_agents(std::uint32_t crowd, const Scenario& scenario) {
  return measure(run_agents(crowd, scenario), 2000, {}, 2);
}

Measurement measure_at(std::string_view workload, double rate, const Scenario& scenario) {
  return measure(simulate(traffic_of(workload, 4500, 6000), rate, scenario), 1500, {}, 2);
}

TEST(Crowd, StaysWholeAsItsSessionsEnd) {
  Traffic traffic{.workload = generate(Conversations{.conversations = 40, .turns = {2, 6}, .mean_think_time = 0s}, 1),
                  .requests = 100};
  make_crowd(traffic, 5);
  const auto records = simulate(traffic, 1, two_replicas());
  ASSERT_EQ(records.size(), 100);
  for (const Record& record : std::span(records).subspan(5, 85)) {
    const Duration moment = record.sent + 1ns;
    const auto is_open = [&](const Record& each) { return each.sent <= moment && moment < each.finished; };
    EXPECT_EQ(std::ranges::count_if(records, is_open), 5);
  }
}

TEST(Overload, BelowTheKneeTheGateChangesNothing) {
  EXPECT_TRUE(run_agents(45, two_replicas()) == run_agents(45, without_gate()));
}

TEST(Overload, TwiceTheCrowdThatFitsGetsAsMuchDone) {
  const double peak = measure_agents(knee, without_gate()).served_per_second;
  EXPECT_LT(measure_agents(2 * knee, without_gate()).served_per_second, 0.5 * peak);

  std::vector<Scenario> scenarios(5, two_replicas());
  scenarios[1].reply_usage = false;
  scenarios[2].stream = false;
  scenarios[3].gateways.count = 3;
  scenarios[4].limits.in_flight_max = 16;
  for (const Scenario& scenario : scenarios) {
    SCOPED_TRACE(&scenario - scenarios.data());
    const Measurement run = measure_agents(2 * knee, scenario);
    EXPECT_GT(run.served_per_second, 0.85 * peak);
    EXPECT_EQ(run.summary.failures, 0);
    EXPECT_LT(run.ttft_max, 5min);
  }
}

TEST(Overload, OnlyAPolicyThatFollowsCachesHoldsTurns) {
  Scenario with = two_replicas();
  Scenario without = without_gate();
  with.policy.kind = without.policy.kind = PolicyKind::least_outstanding;
  EXPECT_TRUE(run_agents(knee, with) == run_agents(knee, without));
}

Team agents_of(Hash tenant, std::uint32_t users, double units = 1) {
  return {.share = {.tenant = tenant, .units = units},
          .users = users,
          .input_tokens = 1500,
          .output_tokens = 200,
          .turns = 12,
          .thinking = 4s};
}

TEST(Overload, ASmallTenantDoesNotWaitBehindALargeOnesCrowd) {
  TenantWorld world({agents_of(1, 150), agents_of(2, 10)}, /*fair=*/true, {.cache_tokens = 200'000});
  world.run(300s);
  const auto results = world.run(300s);
  EXPECT_EQ(world.router.overload(world.now).shortage, core::Shortage::cache);
  EXPECT_GT(results[0].p99(), 60);
  EXPECT_LT(results[1].p99(), 20);
}

TEST(Overload, TenantsThatBothCrowdTheCachesKeepTheirShares) {
  const std::vector teams{agents_of(1, 60, 2), agents_of(2, 60, 1)};
  TenantWorld world(teams, /*fair=*/true, {.cache_tokens = 200'000});
  world.run(300s);
  const auto results = world.run(600s);
  EXPECT_EQ(world.router.overload(world.now).shortage, core::Shortage::cache);
  EXPECT_NEAR(results[0].tokens.output / results[1].tokens.output, 2, 0.4);
}

TEST(Overload, TheQueueKeepsItsHits) {
  Scenario scenario = two_replicas();
  scenario.limits.in_flight_max = 24;
  for (const Duration timeout : {1s, 30s}) {
    scenario.limits.queue.timeout = timeout;
    const Summary summary = measure_at("aws", 28, scenario).summary;
    EXPECT_GT(summary.failures, 1000);
    EXPECT_GT(summary.hit_rate, 0.85);
  }
}

TEST(Overload, AnSloKeepsTheGoodputAndRefusesAtOnce) {
  Scenario scenario = two_replicas();
  scenario.limits.slo = {.first_token = 2s, .per_token = 50ms};
  for (const auto& [workload, goodput] : {std::pair("aws", 14.5), std::pair("rag", 7.3), std::pair("mixed", 5.2)}) {
    SCOPED_TRACE(workload);
    EXPECT_LT(measure_at(workload, 2 * goodput, two_replicas()).attainment, 0.05);
    EXPECT_GT(measure_at(workload, 2 * goodput, scenario).attainment, 0.45);
    EXPECT_GT(measure_at(workload, goodput / 2, scenario).attainment, 0.99);
  }
  for (const Record& record : simulate(traffic_of("aws", 1000, 1000), 30, scenario)) {
    EXPECT_TRUE(record.succeeded || record.finished == record.sent);
  }
}

TEST(Overload, UnderAnSloTheBatchClassIsRefusedFirst) {
  const Team interactive{.share = {.tenant = 1}, .users = 40, .output_tokens = 300, .thinking = 5s};
  const Team batch{.share = {.tenant = 2, .batch = true}, .users = 400, .output_tokens = 300};
  TenantWorld world({interactive, batch}, /*fair=*/true);
  world.router.set_limits({.tenants = {interactive.share, batch.share}, .slo = {.first_token = 2s, .per_token = 25ms}});
  world.run(60s);
  const auto results = world.run(120s);
  EXPECT_LT(results[0].refused, results[0].first_token_seconds.size() / 20);
  EXPECT_GT(results[1].refused, results[1].first_token_seconds.size());
  EXPECT_GT(results[1].tokens.output, results[0].tokens.output);
}

}  // namespace
}  // namespace warmroute::sim
