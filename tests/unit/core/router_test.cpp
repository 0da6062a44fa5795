#include <gtest/gtest.h>

#include <set>

#include "base/random.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

Fingerprint small(std::uint64_t id) { return prompt_of({{id, 100}}); }

TEST(Router, AnUnreachableReplicaIsPassedOverUntilAProbePasses) {
  Bench bench(2, {.kind = PolicyKind::round_robin});
  const auto first = bench.start(small(0));
  EXPECT_EQ(bench.router.retry(first.ticket, Outcome::unreachable, bench.now)->replica, 1);
  for (std::uint64_t id = 1; id < 5; ++id) EXPECT_EQ(bench.serve(small(id)).replica, 1);
  bench.router.observe(0, Probe::passed, bench.now);
  EXPECT_EQ(bench.serve(small(5)).replica, 0);
}

TEST(Router, ARetriedPromptIsBelievedWhereItEnded) {
  Bench bench(2);
  const auto prompt = prompt_of({{1, 1000}});
  const auto admission = bench.start(prompt);
  const Grant moved = bench.router.retry(admission.ticket, Outcome::broken, bench.now).value();
  bench.finish(admission.ticket, prompt);
  const Grant again = bench.serve(prompt);
  EXPECT_EQ(again.replica, moved.replica);
  EXPECT_EQ(again.expected_cached_tokens, 1000);
}

TEST(Router, ARequestIsRetriedTwiceAndNeverOnTheSameReplica) {
  Bench bench(5);
  const auto admission = bench.start(small(0));
  std::set<ReplicaId> tried{admission.grant->replica};
  while (const auto grant = bench.router.retry(admission.ticket, Outcome::broken, bench.now))
    tried.insert(grant->replica);
  EXPECT_EQ(tried.size(), 3);
}

TEST(Router, RetriesStopWhenTheBudgetIsSpent) {
  Bench bench(2, {}, {.retries = {.traffic_share = 0.2, .per_second = 0}});
  int retries = 0;
  for (std::uint64_t id = 0; id < 1000; ++id) {
    const auto admission = bench.start(small(id));
    retries += bench.router.retry(admission.ticket, Outcome::busy, bench.now) ? 1 : 0;
    bench.router.finish(admission.ticket, Outcome::busy, {}, bench.now);
  }
  EXPECT_NEAR(retries, 200, 5);
}

TEST(Router, ProbesAloneNeverEmptyAPool) {
  Bench bench(2);
  for (ReplicaId id = 0; id < 2; ++id) bench.router.observe(id, Probe::failed, bench.now);
  EXPECT_TRUE(bench.start(small(0)).grant);
}

TEST(Router, WhenTheLastUsableReplicaIsGoneThoseThatLookDownAreTried) {
  Bench bench(2);
  bench.router.observe(1, Probe::unreachable, bench.now);
  EXPECT_FALSE(bench.router.retry(bench.start(small(0)).ticket, Outcome::busy, bench.now));
  EXPECT_EQ(bench.router.retry(bench.start(small(1)).ticket, Outcome::unreachable, bench.now).value().replica, 1);
}

TEST(Router, AReplicaOnTrialTakesRetriesThatHaveNowhereElseToGo) {
  Bench bench(2);
  bench.router.observe(1, Probe::unreachable, bench.now);
  for (std::uint64_t id = 0; id < 5; ++id) {
    bench.router.finish(bench.start(small(id)).ticket, Outcome::broken, {}, bench.now);
  }
  bench.router.observe(1, Probe::passed, bench.now);
  const std::array tickets{bench.start(small(5)).ticket, bench.start(small(6)).ticket};
  bench.now += 1min;
  ASSERT_TRUE(bench.router.fleet()[0].health.on_trial());
  for (const Ticket ticket : tickets) EXPECT_TRUE(bench.router.retry(ticket, Outcome::broken, bench.now));
}

TEST(Router, AReplicaThatKeepsBreakingIsEjectedAndComesBackOnTrial) {
  Bench bench(2, {.kind = PolicyKind::round_robin});
  const Health& health = bench.router.fleet()[0].health;
  for (std::uint64_t id = 100; id < 130 && !health.ejected(bench.now); ++id) {
    bench.now += 1s;
    const auto admission = bench.start(small(id));
    bench.router.finish(admission.ticket, admission.grant->replica == 0 ? Outcome::broken : Outcome::served, {},
                        bench.now);
  }
  EXPECT_TRUE(health.ejected(bench.now));

  bench.now += 1min;
  for (std::uint64_t id = 0; id < 2; ++id) ASSERT_EQ(bench.serve(small(id)).replica, 1);
  const auto trial = bench.start(small(10));
  EXPECT_EQ(trial.grant->replica, 0);
  for (std::uint64_t id = 11; id < 15; ++id) EXPECT_EQ(bench.start(small(id)).grant->replica, 1);
  bench.finish(trial.ticket, small(10));
  EXPECT_FALSE(health.on_trial());
}

TEST(Router, AFullPoolQueuesInOrderWithinItsBounds) {
  Bench bench(1, {}, {.in_flight_max = 1, .queue = {.requests_max = 2}});
  const auto running = bench.start(small(0));
  const auto second = bench.start(small(1));
  const auto third = bench.start(small(2));
  EXPECT_FALSE(second.grant || second.refusal);
  EXPECT_EQ(bench.start(small(3)).refusal, Refusal::queue_full);

  bench.router.cancel(running.ticket, bench.now);
  EXPECT_EQ(bench.router.waiting(), 1);
  bench.router.finish(third.ticket, Outcome::busy, {}, bench.now + 30s);
  const auto admissions = bench.router.take_admissions();
  ASSERT_EQ(admissions.size(), 1);
  EXPECT_TRUE(admissions[0].ticket == second.ticket && admissions[0].grant);
  EXPECT_EQ(bench.router.waiting(), 0);
}

TEST(Router, ARequestWhoseReplicaFailsInAFullPoolWaitsFirstInLine) {
  Bench bench(2, {}, {.in_flight_max = 1});
  const auto failing = bench.start(small(0));
  const auto running = bench.start(small(1));
  const auto later = bench.start(small(2));
  ASSERT_FALSE(bench.router.retry(failing.ticket, Outcome::unreachable, bench.now));
  ASSERT_TRUE(bench.router.requeue(failing.ticket, Outcome::unreachable, bench.now));

  bench.finish(running.ticket, small(1));
  const auto admissions = bench.router.take_admissions();
  ASSERT_EQ(admissions.size(), 1);
  EXPECT_EQ(admissions[0].ticket, failing.ticket);
  EXPECT_EQ(admissions[0].grant->replica, running.grant->replica);
  bench.router.cancel(later.ticket, bench.now);
  EXPECT_EQ(bench.router.waiting(), 0);
}

TEST(Router, AReplicaHasHungOnlyWhenProbesFailAndNothingProgresses) {
  Bench bench(2, {.kind = PolicyKind::round_robin}, {.hang_timeout = 20s});
  const Ticket stuck = bench.start(small(0)).ticket;
  bench.start(small(1));
  const Ticket lively = bench.start(small(2)).ticket;
  const Time start = bench.now;
  EXPECT_FALSE(bench.router.give_up_if_hung(stuck, start + 1min));

  bench.router.observe(0, Probe::failed, start + 60s);
  bench.router.first_token(lively, start + 70s);
  bench.router.observe(0, Probe::failed, start + 72s);
  EXPECT_FALSE(bench.router.give_up_if_hung(stuck, start + 90s));

  bench.router.observe(1, Probe::failed, start + 91s);
  EXPECT_FALSE(bench.router.give_up_if_hung(stuck, start + 95s));  // there is nowhere better
  bench.router.observe(1, Probe::passed, start + 96s);
  EXPECT_TRUE(bench.router.give_up_if_hung(stuck, start + 97s));
  EXPECT_TRUE(bench.router.fleet()[0].health.ejected(start + 1h));
}

void act_at_random(Bench& bench, Random& random, std::vector<Ticket>& open) {
  const auto action = random.below(10);
  if (action < 4 || open.empty()) {
    auto prompt = prompt_of({{random.below(5), 300},
                             {random.below(5), 64 * (1 + static_cast<std::uint32_t>(random.below(6)))},
                             {random.below(50), 100}});
    prompt.stream = random.below(2) == 0;
    open.push_back(bench.start(prompt).ticket);
    return;
  }
  std::swap(open[random.below(open.size())], open.back());
  const auto outcome = static_cast<Outcome>(random.below(outcome_names.size()));
  if (action == 4) {
    bench.router.first_token(open.back(), bench.now);
  } else if (action == 5) {
    if (!bench.router.retry(open.back(), outcome, bench.now)) bench.router.requeue(open.back(), outcome, bench.now);
    bench.router.observe(static_cast<ReplicaId>(random.below(4)), static_cast<Probe>(random.below(3)), bench.now);
  } else {
    const Usage usage{.prompt_tokens = random.below(2000), .cached_tokens = random.below(2000), .output_tokens = 50};
    bench.router.finish(open.back(), outcome, usage, bench.now);
    open.pop_back();
  }
}

TEST(Router, EveryCountReturnsToZeroWhateverHappens) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Bench bench(4, {}, {.index_bytes_max = 20'000, .in_flight_max = seed % 2 == 0 ? 0U : 3U});
    Random random(seed);
    std::vector<Ticket> open;
    for (int step = 0; step < 3000; ++step) act_at_random(bench, random, open);
    for (const Ticket ticket : open) bench.router.cancel(ticket, bench.now);

    EXPECT_EQ(bench.router.in_flight() + bench.router.waiting(), 0);
    EXPECT_LE(bench.router.index().size_bytes(), 20'000);
    for (ReplicaId id = 0; id < 4; ++id) {
      const Load& load = bench.router.fleet()[id].load;
      EXPECT_EQ(load.in_flight() + load.running_bytes() + bench.router.index().cache(id).pinned_bytes(), 0);
      EXPECT_EQ(load.queued_work(bench.now), 0);
    }
  }
}

}  // namespace
}  // namespace warmroute::core
