#include <gtest/gtest.h>

#include "prompts.hpp"

namespace warmroute::core {
namespace {

constexpr PastAttempt refused_by_one_that_works{
    .outcome = Outcome::rejected, .replica_was_working = true, .replica_was_sound = true};
constexpr PastAttempt refused_by_one_unproven{.outcome = Outcome::rejected};
constexpr PastAttempt served_by_another{.outcome = Outcome::served};

TEST(Judgement, OnlyAReplyWithWhatWasAskedForIsWork) {
  EXPECT_EQ(outcome_of({}), Outcome::served);
  EXPECT_EQ(outcome_of({.silent = true}), Outcome::served);
  for (const Evidence evidence : {Evidence{.status = 302}, Evidence{.status = 401}, Evidence{.status = 429},
                                  Evidence{.status = 500}, Evidence{.error_status = 400}, Evidence{.blank = true},
                                  Evidence{.silent = true, .silence_is_habit = true}, Evidence{.cut_short = true}}) {
    EXPECT_TRUE(did_no_work(outcome_of(evidence)));
  }
}

TEST(Judgement, SiblingsSayWhoseFaultAFailureWas) {
  EXPECT_EQ(blame_for(0, std::array{refused_by_one_that_works, served_by_another}), Blame::replicas);
  EXPECT_EQ(blame_for(0, std::array{refused_by_one_unproven, refused_by_one_that_works}), Blame::requests);
  EXPECT_EQ(blame_for(0, std::array{refused_by_one_unproven, refused_by_one_unproven}), Blame::unknown);
  EXPECT_EQ(blame_for(0, std::array{refused_by_one_unproven}), Blame::uncompared);
  const PastAttempt small{.outcome = Outcome::rejected, .may_be_too_long = true};
  EXPECT_EQ(blame_for(0, std::array{small, served_by_another}), Blame::too_long);
}

TEST(Judgement, ARefusalIsFinalOnceAReplicaThatWorksRepeatsIt) {
  EXPECT_TRUE(deserves_another_attempt(std::array{refused_by_one_that_works}));
  EXPECT_TRUE(deserves_another_attempt(std::array{refused_by_one_unproven, refused_by_one_unproven}));
  EXPECT_FALSE(deserves_another_attempt(std::array{refused_by_one_unproven, refused_by_one_that_works}));
}

TEST(Failover, AnAttemptThatDidNoWorkLeavesNoPrefixAndNoSession) {
  for (const Outcome outcome : {Outcome::rejected, Outcome::busy, Outcome::errored, Outcome::broken}) {
    Bench bench(1);
    Fingerprint prompt = prompt_of({{1, 1000}});
    prompt.hint = 7;
    bench.router.finish(bench.start(prompt).ticket, outcome, {}, bench.now);
    const Grant next = bench.serve(prompt);
    EXPECT_EQ(next.expected_cached_tokens, 0);
    EXPECT_NE(next.reason, Reason::hint);
  }
}

TEST(Failover, BadRequestsLeaveTheRetryBudgetToOthers) {
  Bench bench(2, {.kind = PolicyKind::round_robin}, {.retries = {.traffic_share = 0, .per_second = 1}});
  for (std::uint64_t id = 0; id < 200; ++id) {
    const Ticket ticket = bench.start(prompt_of({{id, 64}})).ticket;
    ASSERT_TRUE(bench.router.retry(ticket, Outcome::rejected, bench.now));
    bench.router.finish(ticket, Outcome::rejected, {}, bench.now);
  }
  EXPECT_TRUE(bench.router.retry(bench.start(prompt_of({{0, 64}})).ticket, Outcome::busy, bench.now));
}

TEST(Failover, AReplicaThatIsMerelyFullIsNotEjected) {
  Bench bench(2, {.kind = PolicyKind::round_robin});
  for (std::uint64_t id = 0; id < 2; ++id) bench.serve(prompt_of({{id, 64}}));
  for (std::uint64_t id = 0; id < 40; ++id) {
    const Fingerprint prompt = prompt_of({{id, 64}});
    const Admission admission = bench.start(prompt);
    if (admission.grant->replica == 0) {
      ASSERT_TRUE(bench.router.retry(admission.ticket, Outcome::busy, bench.now));
    }
    bench.finish(admission.ticket, prompt);
  }
  EXPECT_EQ(bench.router.fleet()[0].health.ejections(), 0);
}

TEST(Failover, OneClientsBurstOfBrokenStreamsEjectsNobody) {
  Bench bench(2);
  const Fingerprint prompt = prompt_of({{1, 8000}});
  const ReplicaId home = bench.serve(prompt).replica;
  std::vector<Ticket> burst;
  for (int count = 0; count < 6; ++count) {
    Fingerprint own = prompt;
    own.subset = {bench.router.fleet()[home].key};
    burst.push_back(bench.start(own).ticket);
  }
  for (const Ticket ticket : burst) bench.router.first_token(ticket, bench.now += 1ms);
  for (const Ticket ticket : burst) bench.router.finish(ticket, Outcome::errored, {}, bench.now += 1ms);
  ASSERT_NE(bench.serve(prompt_of({{2, 64}})).replica, home);
  EXPECT_EQ(bench.router.fleet()[home].health.ejections(), 0);
}

TEST(Failover, ARefusalIsNotPutDownToAContextAsLongAsItsSiblings) {
  Bench bench(2, {.kind = PolicyKind::round_robin});
  for (ReplicaId id = 0; id < 2; ++id) bench.router.observe_context(id, 4096);
  const Fingerprint prompt = prompt_of({{1, 2000}});
  const Ticket ticket = bench.start(prompt).ticket;
  ASSERT_TRUE(bench.router.retry(ticket, Outcome::rejected, bench.now));
  bench.finish(ticket, prompt);
  EXPECT_EQ(bench.router.fleet()[0].health.context.tokens(bench.now), 4096);
}

TEST(Failover, EightUnreachableReplicasEndARequest) {
  Bench bench(20);
  const Ticket ticket = bench.start(prompt_of({{1, 64}})).ticket;
  int attempts = 1;
  while (bench.router.retry(ticket, Outcome::unreachable, bench.now)) ++attempts;
  EXPECT_EQ(attempts, 8);
}

TEST(Failover, ALongPromptWaitsForTheReplicaThatItFitsAndShortOnesPass) {
  Bench bench(2, {}, {.in_flight_max = 1});
  bench.router.observe_context(0, 4096);
  bench.router.observe_context(1, 65'536);
  EXPECT_EQ(bench.start(prompt_of({{1, 12'000}})).grant.value().replica, 1);
  EXPECT_FALSE(bench.start(prompt_of({{2, 12'000}})).grant);
  EXPECT_EQ(bench.start(prompt_of({{3, 100}})).grant.value().replica, 0);
}

}  // namespace
}  // namespace warmroute::core
