#include <gtest/gtest.h>

#include "tenant_world.hpp"

namespace warmroute::sim {
namespace {

double hit_rate_of(const std::vector<TeamResult>& teams) {
  double cached = 0;
  double uncached = 0;
  for (const TeamResult& team : teams) {
    cached += team.tokens.cached;
    uncached += team.tokens.uncached;
  }
  return cached / (cached + uncached);
}

// By team, once the pool has settled.
std::vector<TeamResult> settled(TenantWorld& world) {
  world.run(20s);
  return world.run(30s);
}

core::PoolUnits units_of(const TenantWorld& world) {
  return world.router.units().totals(world.router.fleet(), world.now);
}

double work_ratio(const TenantWorld& world, const std::vector<TeamResult>& teams) {
  const core::Weights weights = units_of(world).weights;
  return weights.weigh(teams[0].tokens) / weights.weigh(teams[1].tokens);
}

const Team gold_team{.share = {.tenant = 1, .units = 3}, .users = 200, .input_tokens = 2000, .output_tokens = 10};
const Team bronze_team{.share = {.tenant = 2, .units = 1}, .users = 200, .input_tokens = 3000, .output_tokens = 10};
const Team chat_team{.share = {.tenant = 3}, .users = 40, .thinking = 4s};
const Team flood_team{.share = {.tenant = 4, .batch = true}, .users = 500, .input_tokens = 3000, .turns = 1};

TEST(Tenants, ASaturatedPoolIsDividedByUnitsAndKeepsItsHitRate) {
  TenantWorld fair({gold_team, bronze_team}, true);
  TenantWorld plain({gold_team, bronze_team}, false);
  const auto divided = settled(fair);
  const auto undivided = settled(plain);
  EXPECT_NEAR(work_ratio(fair, divided), 3, 0.3);
  EXPECT_LT(work_ratio(plain, undivided), 1);
  EXPECT_GT(hit_rate_of(divided), hit_rate_of(undivided) - 0.05);
  EXPECT_EQ(plain.router.waiting(), 0);
  EXPECT_GT(units_of(fair).wanted_replicas, 4);
  EXPECT_GT(units_of(plain).wanted_replicas, 4);
}

TEST(Tenants, IdleCapacityIsLentAndNotOwed) {
  Team late = gold_team;
  late.from = 40s;
  TenantWorld world({late, bronze_team}, true);
  TenantWorld plain({late, bronze_team}, false);
  const auto alone = [](TenantWorld& each) {
    each.run(10s);
    return core::Weights().weigh(each.run(30s)[1].tokens);
  };
  EXPECT_GT(alone(world), 0.9 * alone(plain));
  EXPECT_NEAR(work_ratio(world, settled(world)), 3, 0.3);
}

TEST(Tenants, ABatchFloodHardlyDelaysInteractiveRequests) {
  TenantWorld alone({chat_team}, true);
  const double usual = settled(alone)[0].p99();
  for (const bool stream : {true, false}) {
    Team flood = flood_team;
    flood.stream = stream;
    TenantWorld flooded({chat_team, flood}, true);
    EXPECT_LT(settled(flooded)[0].p99(), usual + 1) << "stream: " << stream;
  }
}

TEST(Tenants, NearSaturationTheyCostNoWork) {
  for (const Team& team :
       {Team{.share = {.tenant = 1}, .users = 300, .thinking = 2s, .stream = false},
        Team{.share = {.tenant = 1}, .users = 120, .input_tokens = 2000, .output_tokens = 10, .thinking = 2s}}) {
    const auto served = [&](bool fair) {
      TenantWorld world({team}, fair);
      return static_cast<double>(settled(world)[0].first_token_seconds.size());
    };
    EXPECT_GT(served(true), 0.97 * served(false)) << "stream: " << team.stream;
  }
}

TEST(Tenants, SharesHoldWhereMemoryRunsOut) {
  const Team gold{.share = gold_team.share, .users = 450, .input_tokens = 2000, .output_tokens = 1000, .turns = 1};
  Team bronze = gold;
  bronze.share = bronze_team.share;
  TenantWorld world({gold, bronze}, true, {.cache_tokens = 300'000});
  EXPECT_NEAR(work_ratio(world, settled(world)), 3, 0.3);
}

TEST(Tenants, BatchKeepsATenth) {
  Team flood = flood_team;
  flood.output_tokens = gold_team.output_tokens;  // or its replies would lag the window
  TenantWorld world({gold_team, flood}, true);
  EXPECT_NEAR(work_ratio(world, settled(world)), 9, 1.5);
}

TEST(Tenants, WeightsFollowTheEngineAtAnyLoad) {
  const Team team{.share = {.tenant = 1}, .users = 60, .output_tokens = 100, .thinking = 2s};
  const auto measure = [&team](EngineSettings engine) {
    TenantWorld world({team}, true, engine);
    world.run(90s);
    return units_of(world);
  };
  // Without the cost of context, an output token takes what a prompt token does, and its part of a step.
  const auto flat = measure({.attention_seconds = 0, .kv_read_seconds = 0});
  EXPECT_NEAR(flat.weights.output.value(), 2, 0.6);
  EXPECT_LT(flat.weights.cached.value(), 0.03);
  EXPECT_NEAR(flat.capacity.value(), 4 * 60 / 50e-6 / 1000, 500);
  EXPECT_LE(flat.wanted_replicas, 2);
  EXPECT_GT(measure({.attention_seconds = 0, .kv_read_seconds = 100e-9}).weights.output.value(), 7);
}

}  // namespace
}  // namespace warmroute::sim
