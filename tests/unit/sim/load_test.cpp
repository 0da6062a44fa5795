#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "lab/sim/builtins.hpp"
#include "lab/sim/search.hpp"
#include "lab/sim/world.hpp"

namespace warmroute::sim {
namespace {

const Builtin& builtin_named(std::string_view name) { return *std::ranges::find(builtins(), name, &Builtin::name); }

Traffic traffic_of(std::string_view name, std::size_t requests) {
  return {.workload = generate(builtin_named(name), 2, requests * 3 / 2, 1),
          .requests = requests,
          .warm_up_requests = requests / 3};
}

const Scenario pair{.replicas = std::vector<EngineSettings>(2)};

TEST(Load, PrefixesGrowWithTheFleet) {
  for (const std::uint32_t replicas : {3U, 8U}) {
    std::set<std::uint64_t> prefixes;
    for (const Session& session : generate(builtin_named("aws"), replicas, 5000, 1).sessions)
      prefixes.insert(session.preamble.front().id);
    EXPECT_EQ(prefixes.size(), 40 * replicas);
  }
}

TEST(Load, OpenAndClosedLoopsReachTheRateAskedFor) {
  for (const auto* name : {"hot", "fanout", "tenants"}) {
    const Traffic traffic = traffic_of(name, 3000);
    const auto records = simulate(traffic, 2, pair);
    EXPECT_EQ(records.size(), 3000);
    EXPECT_NEAR(measure(records, traffic.warm_up_requests, {}, 2).requests_per_second, 2, 0.25) << name;
  }
}

TEST(Load, ARepeatedTraceKeepsItsPaceAndSharesNothingBetweenLaps) {
  const Workload trace{.sessions = {{{{1, 900}}, {{{2, 100}, {3, 10}, 5s}}}, {{{1, 900}}, {{{4, 100}, {5, 10}, 7s}}}}};
  EXPECT_DOUBLE_EQ(*recorded_rate(trace), 0.5);
  const Workload laps = at_rate(traffic_of_trace(trace, 6, 1), 0.5);
  EXPECT_DOUBLE_EQ(ceiling_hit_rate(laps), ceiling_hit_rate(trace));
  ASSERT_EQ(laps.sessions.size(), 6);
  for (std::size_t next = 0; next < 6; ++next) EXPECT_EQ(laps.sessions[next].turns[0].delay, next * 2s);
}

TEST(Search, StoppingEarlyNeverChangesTheVerdict) {
  for (const auto* name : {"mixed", "tenants"}) {
    const Traffic traffic = traffic_of(name, 2400);
    std::set<bool> verdicts;
    for (const double rate : {1, 3, 5, 8, 12, 100}) {
      const double whole = measure(simulate(traffic, rate, pair), traffic.warm_up_requests, {}, 2).attainment;
      const double quick = attainment(traffic, rate, pair, {});
      verdicts.insert(whole >= 0.9);
      EXPECT_TRUE(whole >= 0.9 ? std::abs(quick - whole) < 1e-9 : quick < 0.9) << name << " at " << rate;
    }
    EXPECT_EQ(verdicts.size(), 2) << name;
  }
}

TEST(Search, FailuresCountAgainstTheSlo) {
  EXPECT_EQ(attainment(traffic_of("hot", 90), 1, {.replicas = {{.cache_tokens = 1000}}}, {}), 0);
}

TEST(Search, FindsGoodputToOnePercentInFewRuns) {
  for (const double limit : {0.7, 9.0, 10.0, 13.0, 300.0}) {
    const Goodput goodput = find_goodput(10, [&](double rate) { return rate <= limit ? 0.9 : 0.89; });
    EXPECT_LE(goodput.requests_per_second, limit);
    EXPECT_GT(goodput.requests_per_second * 1.01, limit);
    EXPECT_LE(goodput.trials.size(), 13 + 4) << "the bisection, and four looks beyond it";
  }
  EXPECT_EQ(find_goodput(10, [](double) { return 0; }).requests_per_second, 0);
  EXPECT_TRUE(find_goodput(10, [](double) { return 1; }).unbounded);
}

TEST(Search, LooksPastAnUnluckyRate) {
  const auto attainment = [](double rate) { return rate <= 11 || (rate > 12.9 && rate <= 13.5) ? 1 : 0; };
  EXPECT_NEAR(find_goodput(10, attainment).requests_per_second, 13.45, 0.1);
}

TEST(Search, FindsTheFewestReplicas) {
  for (const std::uint32_t needed : {1U, 7U, 8U, 9U, 128U}) {
    EXPECT_EQ(find_fewest_replicas(8, [&](std::uint32_t count) { return count >= needed ? 1 : 0; }).fewest_replicas,
              needed);
  }
  EXPECT_FALSE(find_fewest_replicas(8, [](std::uint32_t) { return 0; }).fewest_replicas);
}

}  // namespace
}  // namespace warmroute::sim
