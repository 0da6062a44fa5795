#include <gtest/gtest.h>

#include <array>
#include <set>

#include "prompts.hpp"

namespace warmroute::core {
namespace {

TEST(AutoPolicy, AConversationStaysHomeOnAnIdleFleet) {
  Bench bench(4);
  std::vector<Part> turns{{0, 500}};
  const Grant first = bench.serve(prompt_of(turns));
  EXPECT_EQ(first.reason, Reason::cold);
  for (std::uint64_t turn = 1; turn < 50; ++turn) {
    turns.push_back({turn, 200});
    const Grant next = bench.serve(prompt_of(turns));
    EXPECT_EQ(next.replica, first.replica);
    EXPECT_EQ(next.reason, Reason::warm);
  }
}

TEST(AutoPolicy, ACommonPreambleReachesEveryReplicaEvenOneRequestAtATime) {
  Bench bench(4);
  std::array<int, 4> conversations{};
  int copies = 0;
  for (std::uint64_t id = 1; id <= 64; ++id) {
    const Grant grant = bench.serve(prompt_of({{0, 15'000}, {id, 500}}));
    ++conversations.at(grant.replica);
    copies += grant.reason == Reason::spread ? 1 : 0;
  }
  EXPECT_EQ(copies, 3);
  for (const int count : conversations) EXPECT_NEAR(count, 16, 2);
}

TEST(AutoPolicy, APartlyEvictedDocumentStaysHome) {
  Bench bench(2);
  EngineReport report;
  report.cache_tokens = 4000;
  for (const ReplicaId replica : {0U, 1U}) bench.router.observe(replica, report, bench.now);
  std::uint64_t id = 1;
  ReplicaId home = 0;
  for (int question = 0; question < 6; ++question) {
    for (int other = 0; other < 8; ++other) bench.serve(prompt_of({{++id, 1}}));
    home = bench.serve(prompt_of({{1, 2048}, {++id, 10}})).replica;
  }
  for (int sent_home = 0; sent_home < 25;) sent_home += bench.serve(prompt_of({{++id, 100}})).replica == home ? 1 : 0;
  bench.router.first_token(bench.start(prompt_of({{1, 64}, {++id, 10}})).ticket, bench.now);

  const Grant grant = bench.serve(prompt_of({{1, 2048}, {++id, 10}}));
  EXPECT_EQ(grant.replica, home);
  EXPECT_EQ(grant.reason, Reason::warm);
}

TEST(AutoPolicy, ChatsOnAShortPreambleBeginEvenlyFromTheFirst) {
  Bench bench(3);
  std::array<int, 3> chats{};
  for (std::uint64_t id = 1; id <= 9; ++id) ++chats.at(bench.serve(prompt_of({{0, 130}, {id, 70}})).replica);
  EXPECT_EQ(chats, (std::array{3, 3, 3}));
}

TEST(AutoPolicy, ADocumentGoesToTheEmptierCacheThoughARequestRunsThere) {
  Bench bench(2);
  const ReplicaId fuller = bench.serve(prompt_of({{1, 3000}})).replica;
  const Admission running = bench.start(prompt_of({{2, 500}}));
  bench.router.first_token(running.ticket, bench.now);
  ASSERT_NE(running.grant->replica, fuller);
  EXPECT_NE(bench.serve(prompt_of({{3, 1000}})).replica, fuller);
}

TEST(AutoPolicy, AnEmptyReplicaDrawsOnlyAFewMoreThanItsShare) {
  Bench bench(2);
  const ReplicaId fuller = bench.serve(prompt_of({{1, 50'000}})).replica;
  int drawn = 0;
  for (std::uint64_t id = 2; id < 14; ++id) {
    const Admission admission = bench.start(prompt_of({{id, 500}}));
    bench.router.first_token(admission.ticket, bench.now);
    drawn += admission.grant->replica == fuller ? 0 : 1;
  }
  EXPECT_LE(drawn, 7);
}

TEST(AutoPolicy, OneOfManyPrefixesIsNotCopied) {
  Bench bench(4);
  for (std::uint64_t id = 0; id < 400; ++id) {
    const Grant grant = bench.serve(prompt_of({{id % 12, 8000}, {100 + id, 500}}));
    EXPECT_EQ(grant.reason, id < 12 ? Reason::cold : Reason::warm) << id;
  }
}

TEST(AutoPolicy, AWarmRequestSpillsRatherThanWaitBehindALongPrefill) {
  Bench bench(2);
  const ReplicaId home = bench.serve(prompt_of({{1, 2000}})).replica;
  ASSERT_EQ(bench.start(prompt_of({{1, 2000}, {2, 100'000}})).grant->replica, home);
  const Grant grant = bench.serve(prompt_of({{1, 2000}, {3, 100}}));
  EXPECT_NE(grant.replica, home);
  EXPECT_EQ(grant.reason, Reason::spill);
}

TEST(AutoPolicy, ThreeHugeRequestsWeighMoreThanTenSmallOnes) {
  for (const bool prefilled : {false, true}) {
    Bench bench(2);
    bench.router.observe_models(0, {"m", "only-a"});
    bench.router.observe_models(1, {"m", "only-b"});
    for (std::uint64_t id = 0; id < 13; ++id) {
      const auto running =
          bench.start(id < 3 ? prompt_of({{id, 120'000}}, "only-a") : prompt_of({{id, 300}}, "only-b"));
      if (prefilled) bench.router.first_token(running.ticket, bench.now);
    }
    EXPECT_EQ(bench.start(prompt_of({{99, 50'000}})).grant->replica, 1) << prefilled;
  }
}

TEST(AutoPolicy, APlainRequestsPrefillDrainsWithTime) {
  Bench bench(1);
  auto prompt = prompt_of({{1, 10'000}});
  prompt.stream = false;
  bench.start(prompt);
  const Load& load = bench.router.fleet()[0].load;
  EXPECT_GE(load.queued_work(bench.now), prompt.size_bytes);
  EXPECT_EQ(load.queued_work(bench.now + 1min), 0);
}

TEST(AutoPolicy, ANewConversationAvoidsACacheWhoseHitsAreCloseToEviction) {
  Bench bench(2);
  for (ReplicaId id = 0; id < 2; ++id) {
    bench.router.observe(id, EngineReport{.cache_tokens = 20'000}, bench.now);
    bench.router.observe_models(id, {"m", std::to_string(id)});
  }
  for (std::uint64_t turn = 0; turn < 100; ++turn) {
    bench.serve(prompt_of({{turn % 19, 1000}}, "0"));
    bench.serve(prompt_of({{turn % 2, 1000}}, "1"));
  }
  for (std::uint64_t id = 0; id < 2; ++id)
    bench.router.first_token(bench.start(prompt_of({{id, 1000}}, "1")).ticket, bench.now);
  EXPECT_EQ(bench.start(prompt_of({{99, 1000}})).grant->replica, 1) << "though it is the busier";
}

TEST(RoundRobin, EachModelHasItsOwnRotation) {
  Bench bench(4, {.kind = PolicyKind::round_robin});
  for (ReplicaId id = 0; id < 4; ++id) bench.router.observe_models(id, {id < 2 ? "a" : "b"});
  for (ReplicaId round = 0; round < 6; ++round) {
    EXPECT_EQ(bench.serve(prompt_of({{1, 100}}, "a")).replica, round % 2);
    EXPECT_EQ(bench.serve(prompt_of({{1, 100}}, "b")).replica, 2 + (round % 2));
  }
}

TEST(PrefixHash, SpillsOnReachingTheThreshold) {
  Bench bench(3, {.kind = PolicyKind::prefix_hash, .concurrency_threshold = 2});
  const auto prompt = prompt_of({{1, 100}});
  const ReplicaId home = bench.start(prompt).grant->replica;
  EXPECT_EQ(bench.start(prompt).grant->replica, home);
  const Grant third = bench.start(prompt).grant.value();
  EXPECT_NE(third.replica, home);
  EXPECT_EQ(third.reason, Reason::spill);
}

TEST(PrefixHash, LosingAReplicaMovesOnlyItsOwnKeys) {
  Bench bench(4, {.kind = PolicyKind::prefix_hash});
  std::vector<ReplicaId> homes(100);
  for (std::uint64_t id = 0; id < homes.size(); ++id) homes[id] = bench.serve(prompt_of({{id, 100}})).replica;
  EXPECT_EQ(std::set(homes.begin(), homes.end()).size(), 4);
  bench.router.observe(3, Probe::unreachable, bench.now);
  for (std::uint64_t id = 0; id < homes.size(); ++id) {
    EXPECT_EQ(bench.serve(prompt_of({{id, 100}})).replica == homes[id], homes[id] != 3);
  }
}

}  // namespace
}  // namespace warmroute::core
