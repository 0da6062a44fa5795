#include <gtest/gtest.h>

#include "prompts.hpp"

namespace warmroute::core {
namespace {

Fingerprint tenants_prompt(Hash tenant, std::uint64_t id, std::uint32_t tokens = 8000) {
  Fingerprint prompt = prompt_of({{id, tokens}});
  prompt.tenant = tenant;
  return prompt;
}

RouterLimits two_tenants() { return {.tenants = {{.tenant = 1}, {.tenant = 2}}}; }

struct ChargeSums final : Charges {
  void charge(Hash tenant, double weighted_tokens, Time /*now*/) override { sums[tenant] += weighted_tokens; }
  std::map<Hash, double> sums;
};

TEST(Units, QueuedPrefillFillsAReplicaUntilItsFirstToken) {
  Bench bench(1, {}, two_tenants());
  const Admission first = bench.start(tenants_prompt(1, 1));
  const Admission second = bench.start(tenants_prompt(1, 2));
  const Admission other = bench.start(tenants_prompt(2, 3));
  ASSERT_TRUE(first.grant && !second.grant && !other.grant);
  bench.router.first_token(first.ticket, bench.now += 1ms);
  EXPECT_EQ(bench.router.take_admissions().size(), 1);
  bench.router.set_limits({});
  bench.router.admit_waiting(bench.now);
  EXPECT_EQ(bench.router.waiting(), 0);
}

TEST(Units, AnEngineThatWaitsForMemoryGetsOneRequestForEachThatEnds) {
  Bench bench(1, {}, two_tenants());
  std::vector<Ticket> tickets;
  for (std::uint64_t id = 0; id < 4; ++id) tickets.push_back(bench.start(tenants_prompt(1, id, 64)).ticket);
  bench.router.observe(0, EngineReport{.running = 3, .waiting = 1, .kv_usage = 0.97}, bench.now);
  EXPECT_FALSE(bench.start(tenants_prompt(2, 8, 64)).grant);
  EXPECT_FALSE(bench.start(tenants_prompt(2, 9, 64)).grant);
  bench.router.cancel(tickets[0], bench.now);
  EXPECT_EQ(bench.router.waiting(), 2);
  bench.router.cancel(tickets[1], bench.now);
  EXPECT_EQ(bench.router.waiting(), 1);
}

TEST(Units, AFloodCannotTakeAnothersPlaceInTheQueue) {
  RouterLimits limits = two_tenants();
  limits.queue.requests_max = 4;
  Bench bench(1, {}, limits);
  Ticket newest = 0;
  for (std::uint64_t id = 0; id < 5; ++id) newest = bench.start(tenants_prompt(1, id)).ticket;
  EXPECT_EQ(bench.start(tenants_prompt(1, 6)).refusal, Refusal::queue_full);
  EXPECT_FALSE(bench.start(tenants_prompt(2, 7)).refusal);
  const auto displaced = bench.router.take_admissions();
  ASSERT_EQ(displaced.size(), 1);
  EXPECT_EQ(displaced[0].ticket, newest);
  EXPECT_EQ(displaced[0].refusal, Refusal::queue_full);
  EXPECT_EQ(bench.router.units().use_of(1, bench.now).refused, 2);
}

TEST(Units, ATenantPaysForWhatWasServedAndLessForHits) {
  ChargeSums charges;
  Bench bench(1, {}, two_tenants());
  bench.router.units().set_charges(&charges);
  const Admission failed = bench.start(tenants_prompt(1, 1));
  const Admission left = bench.start(tenants_prompt(1, 2));
  EXPECT_GT(charges.sums[1], 16'000);
  bench.router.cancel(left.ticket, bench.now);
  bench.router.finish(failed.ticket, Outcome::broken, {}, bench.now);
  EXPECT_NEAR(charges.sums[1], 0, 1e-6);
  bench.serve(tenants_prompt(1, 3), 0);
  bench.serve(tenants_prompt(2, 3), 7000);
  EXPECT_NEAR(charges.sums[1], 8000, 1e-6);
  EXPECT_NEAR(charges.sums[2], 1700, 1e-6);
  EXPECT_NEAR(bench.router.units().use_of(1, bench.now + 50s).units, 8, 1e-6);
  EXPECT_EQ(bench.router.units().use_of(1, bench.now + 70s).units, 0);
}

TEST(Units, UseThroughOtherGatewaysCountsTowardsShareAndCap) {
  ChargeSums charges;
  Bench bench(1, {}, two_tenants());
  bench.router.units().set_charges(&charges);
  bench.router.sharing().start(1, bench.now);
  const Ticket running = bench.start(tenants_prompt(2, 1)).ticket;
  bench.start(tenants_prompt(1, 2));
  const Ticket later = bench.start(tenants_prompt(2, 3)).ticket;
  const PeerUpdate::Placed placed{.replica = bench.router.fleet()[0].key, .prompt = tenants_prompt(1, 4, 50'000)};
  const PeerUpdate::Ended ended{.computed = true, .usage = {.prompt_tokens = 50'000, .cached_tokens = 0}};
  bench.router.hear({.gateway = 2, .sequence = 1, .events = {{1, bench.now, placed}, {1, bench.now, ended}}},
                    bench.now);
  EXPECT_EQ(bench.router.units().use_of(1, bench.now).requests, 0);
  bench.router.first_token(running, bench.now);
  EXPECT_EQ(bench.router.take_admissions().at(0).ticket, later);
  EXPECT_GT(charges.sums[1], 50'000);
}

TEST(Units, ANewGatewayTakesOverWhatIsLeftOfATenantsDebt) {
  struct OneCap : Charges {
    Cap cap;
    void charge(Hash /*tenant*/, double weighted_tokens, Time now) override { cap.charge(weighted_tokens, now); }
  } charges;
  Bench bench(1, {}, two_tenants());
  bench.now += 1h;
  charges.cap.set_units(60'000 / tokens_per_unit, bench.now);  // a thousand tokens a second
  bench.router.units().set_charges(&charges);
  bench.router.sharing().start(1, bench.now);
  const PeerUpdate::Placed placed{.replica = bench.router.fleet()[0].key, .prompt = tenants_prompt(1, 4, 50'000)};
  const PeerUpdate::Ended ended{.computed = true, .usage = {.prompt_tokens = 50'000, .cached_tokens = 0}};
  PeerUpdate update{.gateway = 2, .sequence = 1};
  for (const Time at : {bench.now - 30min, bench.now - 25s}) {
    update.events.insert(update.events.end(), {{1, at, placed}, {1, at, ended}});
  }
  bench.router.hear(update, bench.now);
  EXPECT_NEAR(to_seconds(charges.cap.wait(bench.now)), 50 - 25 - 10, 0.01);
}

TEST(Units, ACapHoldsItsRateAndTellsTheExactWait) {
  Cap cap;
  const Time start{1h};
  cap.set_units(6, start);  // 100 tokens a second
  cap.charge(1500, start);
  EXPECT_NEAR(to_seconds(cap.wait(start)), 5, 1e-6);
  EXPECT_GT(cap.wait(start + 4999ms), 0s);
  EXPECT_EQ(cap.wait(start + 5001ms), 0s);
  double passed = 0;
  for (Time now = start + 1h; now < start + 2h; now += 100ms) {
    if (cap.wait(now) > 0s) continue;
    cap.charge(7000, now);
    passed += 7000;
  }
  EXPECT_NEAR(passed, 360'000, 8000);
}

}  // namespace
}  // namespace warmroute::core
