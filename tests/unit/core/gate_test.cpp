#include <gtest/gtest.h>

#include <algorithm>

#include "prompts.hpp"

namespace warmroute::core {
namespace {

constexpr Part system_prompt{1, 128};

Fingerprint turn_of(std::uint64_t conversation, std::uint32_t turn) {
  return prompt_of({system_prompt, {100 + conversation, 1024 + (64 * turn)}});
}

// One replica whose cache holds three conversations, and which computes one in a second.
struct Thrashing : Bench {
  explicit Thrashing(const RouterLimits& limits = {}) : Bench(1, {}, limits) {
    router.observe(0, EngineReport{.cache_tokens = 4096}, now);
  }

  // Six conversations send at once, until a turn does not get a replica.
  Admission thrash() {
    for (std::uint32_t turn = 0; turn < 8; ++turn) {
      for (std::uint64_t conversation = 0; conversation < 6; ++conversation) {
        if (running.size() == 6) end_oldest();
        const Admission admission = start(turn_of(conversation, turn));
        if (!admission.grant) return admission;
        running.push_back(admission.ticket);
      }
    }
    return {};
  }

  void end_oldest() {
    router.first_token(running.front(), now += 1s);
    router.finish(running.front(), Outcome::served, {}, now);
    running.erase(running.begin());
  }

  std::vector<Admission> look_after(Duration time) {
    router.admit_waiting(now += time);
    return router.take_admissions();
  }

  std::vector<Ticket> running;
};

TEST(Gate, ATurnThatHasLostItsHistoryWaitsUntilConversationsHaveEnded) {
  Thrashing bench;
  const Admission held = bench.thrash();
  ASSERT_TRUE(held.is_held);
  EXPECT_TRUE(bench.look_after(1s).empty());
  const Overload overload = bench.router.overload(bench.now);
  EXPECT_EQ(overload.shortage, Shortage::cache);
  EXPECT_EQ(overload.longest_wait, 1s);
  EXPECT_EQ(overload.wanted_replicas, 2);

  while (!bench.running.empty()) bench.end_oldest();
  const auto admissions = bench.look_after(1s);
  ASSERT_EQ(admissions.size(), 1);
  EXPECT_EQ(admissions[0].ticket, held.ticket);
  EXPECT_TRUE(admissions[0].grant);
  EXPECT_EQ(bench.router.overload(bench.now).shortage, Shortage::none);
}

TEST(Gate, AHeldTurnGoesInWithoutRoomWhenItsTimeIsUp) {
  Thrashing bench({.cache_wait_max = 1min});
  ASSERT_TRUE(bench.thrash().is_held);
  EXPECT_TRUE(bench.look_after(59s).empty());
  EXPECT_TRUE(bench.look_after(1s).at(0).grant);
}

TEST(Gate, TurnsThatCameTogetherGoInOneByOne) {
  Thrashing bench({.cache_wait_max = 100s});
  ASSERT_TRUE(bench.thrash().is_held);
  for (std::uint64_t conversation = 10; conversation < 19; ++conversation) bench.start(turn_of(conversation, 0));
  std::size_t most_at_once = 0;
  for (int second = 0; second < 101; ++second) most_at_once = std::max(most_at_once, bench.look_after(1s).size());
  EXPECT_EQ(bench.router.waiting(), 0);
  EXPECT_LE(most_at_once, 2);
}

TEST(Gate, AHoldEndsForAClientThatLeavesOrCannotWaitAndWhenTheGatewayStops) {
  Thrashing bench;
  bench.router.cancel(bench.thrash().ticket, bench.now);
  EXPECT_EQ(bench.router.waiting(), 0);

  bench.router.end_hold(bench.start(turn_of(10, 0)).ticket, bench.now);
  EXPECT_TRUE(bench.router.take_admissions().at(0).grant);

  ASSERT_TRUE(bench.start(turn_of(11, 0)).is_held);
  bench.router.open_gate(bench.now);
  EXPECT_TRUE(bench.router.take_admissions().at(0).grant);
  EXPECT_TRUE(bench.start(turn_of(12, 0)).grant);
}

TEST(Gate, RequestsThatBeginNoConversationAreNotHeld) {
  Thrashing bench;
  const auto title = [](std::uint64_t id) { return prompt_of({{2, 128}, {1000 + id, 128}}); };
  for (std::uint64_t id = 0; id < 20; ++id) bench.serve(title(id));
  ASSERT_TRUE(bench.thrash().is_held);
  EXPECT_TRUE(bench.start(title(20)).grant);
  EXPECT_TRUE(bench.start({.model = "m"}).grant);
  EXPECT_TRUE(bench.start(turn_of(10, 0)).is_held);
}

TEST(Gate, ATinyPromptIsNotHeld) {
  Thrashing bench;
  ASSERT_TRUE(bench.thrash().is_held);
  EXPECT_TRUE(bench.start(prompt_of({{3, 20}})).grant);
}

TEST(Gate, RoomThatWasPromisedToRequestsThatNeverGrewComesBack) {
  Thrashing bench;
  bench.router.cancel(bench.thrash().ticket, bench.now);
  ASSERT_TRUE(bench.start(prompt_of({{3, 20}})).grant);
  for (std::uint64_t id = 0; id < 6; ++id) {
    bench.running.push_back(bench.start(prompt_of({system_prompt, {50 + id, 64}})).ticket);
    bench.router.end_hold(bench.running.back(), bench.now);
  }
  for (const Ticket ticket : bench.running) bench.router.finish(ticket, Outcome::served, {}, bench.now);
  bench.router.take_admissions();
  bench.now += 1s;
  ASSERT_TRUE(bench.start(turn_of(10, 0)).is_held);
  EXPECT_TRUE(bench.look_after(20s).at(0).grant);
}

TEST(Gate, HeldTurnsStayWhileNoReplicaIsUp) {
  Thrashing bench;
  ASSERT_TRUE(bench.thrash().is_held);
  for (int probe = 0; probe < 5; ++probe) bench.router.observe(0, Probe::unreachable, bench.now);
  EXPECT_TRUE(bench.look_after(5s).empty());
}

TEST(Gate, AHeldTurnIsNotRefusedByAFullQueueOrByAnSloThatCameLater) {
  Thrashing queued;
  ASSERT_TRUE(queued.thrash().is_held);
  queued.router.set_limits({.in_flight_max = 1, .queue = {.requests_max = 0}, .cache_wait_max = 0s});
  EXPECT_FALSE(queued.look_after(1s).at(0).refusal);
  EXPECT_EQ(queued.router.waiting(), 1);

  Thrashing promised;
  ASSERT_TRUE(promised.thrash().is_held);
  promised.router.set_limits({.slo = {.first_token = 1ms}});
  EXPECT_TRUE(promised.look_after(1s).at(0).grant);
}

TEST(Slo, AReplicaThatIsSlowEvenAloneIsStillGivenMoreToDo) {
  Bench bench(1, {}, {.slo = {.per_token = 50ms}});
  std::size_t admitted = 0;
  for (std::uint64_t round = 0; round < 20; ++round) {
    std::vector<Ticket> running;
    for (std::uint64_t client = 0; client < (round < 5 ? 1 : 8); ++client) {
      const Admission admission = bench.start(prompt_of({{(100 * round) + client, 64}}));
      if (admission.grant) running.push_back(admission.ticket);
    }
    for (const Ticket ticket : running) bench.router.first_token(ticket, bench.now += 5ms);
    bench.now += 100 * 35ms;
    for (const Ticket ticket : running) bench.router.finish(ticket, Outcome::served, {.output_tokens = 101}, bench.now);
    admitted = running.size();
  }
  EXPECT_GE(admitted, 5);
}

TEST(Gate, WithNoMemoryToWaitInATurnIsServedAndNotRefused) {
  EXPECT_EQ(Thrashing({.queue = {.bytes_max = 1024}}).thrash().ticket, 0);
}

TEST(Gate, UnderAnSloATurnIsRefusedInsteadOfHeld) {
  Thrashing bench;
  ASSERT_TRUE(bench.thrash().is_held);
  bench.router.set_limits({.slo = {.first_token = 1min}});
  EXPECT_EQ(bench.start(turn_of(10, 0)).refusal, Refusal::no_cache);
}

TEST(Gate, HistoriesThatAreLostAfterLongPausesAreNoEvidence) {
  Thrashing bench;
  for (std::uint32_t turn = 0; turn < 8; ++turn) {
    for (std::uint64_t conversation = 0; conversation < 12; ++conversation) {
      const Admission admission = bench.start(turn_of(conversation, turn));
      ASSERT_TRUE(admission.grant);
      bench.running.push_back(admission.ticket);
      bench.end_oldest();
    }
  }
}

// Two replicas that are full, and each hold one prefix.
struct TwoHomes : Bench {
  TwoHomes() : Bench(2, {}, {.in_flight_max = 1}) {
    for (const std::uint64_t prefix : {0, 1}) {
      const Admission admission = ask(prefix);
      running.push_back(admission.ticket);
      homes.push_back(admission.grant->replica);
    }
  }

  Admission ask(std::uint64_t prefix) { return start(prompt_of({{prefix, 4096}, {++questions, 64}})); }

  Admission free_place(std::size_t place) {
    router.finish(running[place], Outcome::served, {}, now += 1ms);
    const Admission next = router.take_admissions().at(0);
    running[place] = next.ticket;
    return next;
  }

  std::vector<Ticket> running;
  std::vector<ReplicaId> homes;
  std::uint64_t questions = 100;
};

TEST(Queue, APlaceGoesToTheOldestRequestThatIsAtHomeThere) {
  TwoHomes bench;
  const Ticket first = bench.ask(0).ticket;
  bench.ask(7);
  const Ticket third = bench.ask(1).ticket;
  EXPECT_EQ(bench.free_place(1).ticket, third);
  EXPECT_EQ(bench.free_place(0).ticket, first);
}

TEST(Queue, ARequestWhoseHomeStaysBusyGoesElsewhereBeforeItsTimeIsUp) {
  TwoHomes cold;
  const Ticket before_cold = cold.ask(0).ticket;
  cold.ask(7);
  EXPECT_EQ(cold.free_place(1).ticket, before_cold);

  TwoHomes warm;
  const Ticket before_warm = warm.ask(0).ticket;
  warm.now += 25s;
  warm.ask(1);
  EXPECT_EQ(warm.free_place(1).ticket, before_warm);
}

TEST(Queue, ARequestIsOvertakenOnlySoOften) {
  TwoHomes bench;
  const Ticket first = bench.ask(0).ticket;
  int overtakes = 0;
  for (bench.ask(1); bench.free_place(1).ticket != first && overtakes < 100; bench.ask(1)) ++overtakes;
  EXPECT_EQ(overtakes, 64);
}

}  // namespace
}  // namespace warmroute::core
