#include <gtest/gtest.h>

#include "base/random.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

class SharingTest : public testing::Test {
 protected:
  SharingTest() {
    here.router.sharing().start(1, here.now);
    there.router.sharing().start(2, there.now);
    meet({1, 2});
  }

  void meet(const std::vector<GatewayId>& serving) {
    for (Bench* each : {&here, &there}) each->router.sharing().set_gateways(serving, {}, each->now);
  }

  static void tell(Bench& from, Bench& to) {
    to.now = std::max(to.now, from.now);
    while (const auto update = from.router.sharing().take_update()) to.router.hear(*update, to.now);
  }

  [[nodiscard]] std::uint32_t load_seen_here() const {
    std::uint32_t requests = 0;
    for (const ReplicaId id : here.router.fleet().active()) requests += here.router.fleet()[id].load.in_flight();
    return requests;
  }

  Bench here{4};
  Bench there{4};
};

TEST_F(SharingTest, ANextTurnFollowsItsHistoryThroughAnotherGateway) {
  for (std::uint64_t user = 1; user <= 8; ++user) {
    const ReplicaId home = there.serve(prompt_of({{user, 2000}})).replica;
    tell(there, here);
    const Grant grant = here.serve(prompt_of({{user, 2000}, {100, 200}}));
    EXPECT_EQ(grant.replica, home);
    EXPECT_EQ(grant.expected_cached_tokens, 2000);
  }
}

TEST_F(SharingTest, OnlyAGatewayThatStartedLaterTakesAnothersWordForALostCache) {
  const Fingerprint prompt = prompt_of({{1, 2000}});
  const ReplicaId home = there.serve(prompt).replica;
  there.router.observe(home, Probe::unreachable, there.now += 1s);
  meet({1, 2});
  const PeerUpdate update = there.router.sharing().take_update().value();

  Bench later(4);
  later.now = here.now = there.now + 1s;
  later.router.sharing().start(3, later.now);
  for (Bench* each : {&here, &later}) each->router.hear(update, each->now);
  EXPECT_GT(here.router.look_up(prompt.blocks).reach[home].held_bytes, 0);
  EXPECT_EQ(later.router.look_up(prompt.blocks).reach[home].held_bytes, 0);

  there.router.observe(home, Probe::unreachable, there.now += 2s);
  meet({1, 2});
  EXPECT_FALSE(there.router.sharing().has_update());
}

TEST_F(SharingTest, LoadElsewhereCountsUntilItEnds) {
  const Fingerprint prompt = prompt_of({{1, 8000}});
  const Admission admission = there.start(prompt);
  tell(there, here);
  const Load& load = here.router.fleet()[admission.grant->replica].load;
  EXPECT_EQ(load.in_flight(), 1);
  EXPECT_EQ(load.own_in_flight(), 0);
  EXPECT_GT(load.queued_work(here.now), 0);
  there.finish(admission.ticket, prompt);
  tell(there, here);
  EXPECT_EQ(load.in_flight(), 0);
  EXPECT_EQ(load.queued_work(here.now), 0);
}

TEST_F(SharingTest, ADeadGatewaysLoadGoesAndItsPrefixesStay) {
  const Fingerprint prompt = prompt_of({{1, 2000}});
  there.start(prompt);
  tell(there, here);
  here.router.sharing().set_gateways(std::vector<GatewayId>{1}, std::vector<GatewayId>{2}, here.now);
  EXPECT_EQ(load_seen_here(), 1);
  meet({1});
  EXPECT_EQ(load_seen_here(), 0);
  EXPECT_EQ(here.serve(prompt).reason, Reason::warm);
}

TEST_F(SharingTest, LoadElsewhereCountsOnlyWhileItsGatewayIsHeard) {
  there.start(prompt_of({{1, 2000}}));
  const auto pass_a_minute = [this](bool heard) {
    for (int second = 0; second < 60; ++second) {
      if (heard) tell(there, here);
      here.now = there.now += 1s;
      meet({1, 2});
    }
  };
  pass_a_minute(/*heard=*/true);
  EXPECT_EQ(load_seen_here(), 1);
  pass_a_minute(/*heard=*/false);
  EXPECT_EQ(load_seen_here(), 0);
}

TEST_F(SharingTest, AnAttemptElsewhereThatDidNoWorkTiesNoSessionToItsReplica) {
  for (const Outcome outcome : {Outcome::errored, Outcome::served}) {
    Fingerprint prompt = prompt_of({{static_cast<std::uint64_t>(outcome), 2000}});
    prompt.hint = scramble(static_cast<Hash>(outcome) + 1);
    there.router.finish(there.start(prompt).ticket, outcome, {}, there.now += 1s);
    tell(there, here);

    Fingerprint next = prompt_of({{100 + static_cast<std::uint64_t>(outcome), 2000}});
    next.hint = prompt.hint;
    EXPECT_EQ(here.serve(next).reason == Reason::hint, outcome == Outcome::served);
  }
}

TEST_F(SharingTest, ARepeatedBatchCountsOnce) {
  const Ticket ticket = there.start(prompt_of({{1, 100}})).ticket;
  const PeerUpdate update = there.router.sharing().take_update().value();
  here.router.hear(update, here.now);
  here.router.hear(update, here.now);
  EXPECT_EQ(load_seen_here(), 1);
  there.router.cancel(ticket, there.now);
  tell(there, here);
  EXPECT_EQ(load_seen_here(), 0);
}

TEST_F(SharingTest, AFullOutboxLosesTheOldestAndLeavesNoLoadBehind) {
  const Ticket first = there.start(prompt_of({{1, 100}})).ticket;
  tell(there, here);
  there.router.cancel(first, there.now);
  const Fingerprint long_prompt = prompt_of({{2, 2'000'000}});
  while (there.router.sharing().lost_events() == 0) there.serve(long_prompt);
  tell(there, here);
  EXPECT_EQ(load_seen_here(), 0);
}

TEST_F(SharingTest, GatewaysThatHaveNotHeardOfEachOtherChooseDifferentIdleReplicas) {
  for (std::uint64_t id = 1; id <= 200; ++id) {
    for (auto [from, to] : {std::pair(&here, &there), std::pair(&there, &here)}) {
      const Ticket ticket = from->start(prompt_of({{id + (from == &here ? 1000 : 0), 2000}})).ticket;
      from->router.cancel(ticket, from->now += 5ms);
      tell(*from, *to);
    }
  }
  for (std::uint64_t id = 5000; id < 5004; id += 2) {
    const Admission one = here.start(prompt_of({{id, 2000}}));
    const Admission other = there.start(prompt_of({{id + 1, 2000}}));
    EXPECT_NE(one.grant->replica, other.grant->replica);
  }
}

TEST_F(SharingTest, MaxInFlightHoldsForAllGatewaysAndEachIsSureOfItsShare) {
  for (Bench* each : {&here, &there}) each->router.set_limits({.in_flight_max = 4});
  for (std::uint64_t id = 1; id <= 16; ++id) ASSERT_TRUE(there.start(prompt_of({{id, 100}})).grant);
  tell(there, here);
  for (std::uint64_t id = 21; id <= 28; ++id) EXPECT_TRUE(here.start(prompt_of({{id, 100}})).grant);
  EXPECT_FALSE(here.start(prompt_of({{29, 100}})).grant);

  tell(here, there);
  there.router.cancel(1, there.now);
  EXPECT_FALSE(there.start(prompt_of({{30, 100}})).grant);
}

TEST_F(SharingTest, LostRepeatedAndLateNewsLeaveNoLoadOrPinsBehind) {
  Random random(7);
  std::vector<Ticket> open;
  for (int step = 0; step < 5000; ++step) {
    if (open.empty() || random.below(2) == 0) {
      open.push_back(there.start(prompt_of({{random.below(5), 500}, {random.below(50), 300}})).ticket);
    } else {
      std::swap(open[random.below(open.size())], open.back());
      there.router.first_token(open.back(), there.now);
      if (!there.router.retry(open.back(), random.below(9) == 0 ? Outcome::busy : Outcome::cancelled, there.now)) {
        there.router.finish(open.back(), Outcome::served, {.output_tokens = 10}, there.now);
        open.pop_back();
      }
    }
    if (random.below(4) > 0) continue;
    const auto update = there.router.sharing().take_update();
    for (auto copies = update ? random.below(3) : 0; copies > 0; --copies) here.router.hear(*update, here.now += 30ms);
  }
  for (const Ticket ticket : open) there.router.cancel(ticket, there.now);
  there.serve(prompt_of({{99, 100}}));
  tell(there, here);
  EXPECT_EQ(load_seen_here(), 0);
  for (const ReplicaId id : here.router.fleet().active()) EXPECT_EQ(here.router.index().cache(id).pinned_bytes(), 0);
}

TEST(Subset, ARequestStaysWithinIt) {
  Bench bench(4);
  Fingerprint prompt = prompt_of({{1, 2000}});
  const ReplicaId other = (bench.serve(prompt).replica + 1) % 4;
  prompt.subset = {bench.router.fleet()[other].key};
  EXPECT_EQ(bench.serve(prompt).replica, other);
  prompt.subset = {1};
  EXPECT_EQ(bench.start(prompt).refusal, Refusal::no_replica);
}

}  // namespace
}  // namespace warmroute::core
