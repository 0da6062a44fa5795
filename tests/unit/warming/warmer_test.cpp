#include "warming/warmer.hpp"

#include <gtest/gtest.h>

#include <set>

namespace warmroute::warming {
namespace {

constexpr std::uint32_t prefix_blocks = 16;
constexpr std::uint32_t block_bytes = 256;

Fingerprint prompt_of(Hash prefix, Hash question, std::uint32_t own_blocks = 1) {
  Fingerprint prompt;
  for (std::uint32_t block = 0; block < prefix_blocks + own_blocks; ++block) {
    prompt.size_bytes += block_bytes;
    const Hash text = block < prefix_blocks ? prefix : chain(prefix, question);
    prompt.blocks.push_back({.hash = chain(scramble(text), block), .end_bytes = prompt.size_bytes});
  }
  return prompt;
}

SharedRequest request_for(Hash prefix) {
  const Fingerprint prompt = prompt_of(prefix, 0, 0);
  return std::make_shared<const Request>(Request{.prompt = prompt, .prefix = prompt.blocks});
}

class WarmerTest : public testing::Test {
 protected:
  core::ReplicaId join(std::uint64_t cache_tokens = 1'000'000) {
    const core::ReplicaId id = router.add_replica(std::to_string(router.fleet().size()));
    router.observe(id, core::Probe::passed, now);
    router.observe(id, EngineReport{.cache_tokens = cache_tokens}, now);
    return id;
  }

  core::Grant serve(const Fingerprint& prompt, Hash prefix = 0) {
    if (warmer.note(prompt, now)) warmer.supply(request_for(prefix));
    const auto admission = router.submit(prompt, now);
    now += 100ms;
    router.finish(admission.ticket, core::Outcome::served, {}, now);
    return admission.grant.value_or(core::Grant());
  }

  // The replicas that were sent something.
  std::multiset<core::ReplicaId> warm(bool served = true) {
    now += Warmer::tick;
    std::multiset<core::ReplicaId> replicas;
    for (const Order& order : warmer.plan(now)) {
      replicas.insert(order.replica);
      const std::uint32_t tokens = warmer.finish(order, served, {}, now);
      if (order.on_budget) budget_tokens += tokens;
    }
    return replicas;
  }

  // Half a minute of one popular prefix, and of long prompts that come once. Returns where the prefix went.
  core::ReplicaId make_popular(Hash prefix) {
    core::ReplicaId home = 0;
    for (Hash question = 1; question <= 60; ++question) {
      home = serve(prompt_of(prefix, question), prefix).replica;
      serve(prompt_of(1000 + question, 1));
      warm();
    }
    return home;
  }

  std::size_t sent_to(core::ReplicaId replica) {
    std::size_t count = 0;
    for (int tick = 0; tick < 15; ++tick) count += warm().count(replica);
    return count;
  }

  using Replicas = std::multiset<core::ReplicaId>;

  Time now{1h};
  core::Router router{core::make_policy({}, 1)};
  Warmer warmer{router};
  double budget_tokens = 0;
};

TEST_F(WarmerTest, LoadsADeclaredPrefixOnceOnEachReplicaAndAgainAfterARestart) {
  join();
  join();
  warmer.declare(request_for(1), Origin::settings);
  EXPECT_EQ(warm(), (Replicas{0, 1}));
  EXPECT_EQ(warm(), Replicas{});

  router.observe(1, core::Probe::unreachable, now);
  EXPECT_EQ(warm(), Replicas{});
  router.observe(1, core::Probe::passed, now);
  join();

  EXPECT_EQ(warm(), (Replicas{1, 2}));
}

TEST_F(WarmerTest, RefusalsOfItsRequestsEjectNoReplica) {
  join();
  join();
  for (Hash prefix = 1; prefix <= 50; ++prefix) warmer.declare(request_for(prefix), Origin::settings);
  for (int tick = 0; tick < 50; ++tick) {
    for (const Order& order : warmer.plan(now += Warmer::tick))
      warmer.finish(order, order.replica == 1, {}, now += 1ms);
    ASSERT_FALSE(router.fleet()[0].health.ejected(now));
  }
}

TEST_F(WarmerTest, AnErrorCountsAgainstAPrefixOnlyIfItsReplicaFalls) {
  for (int count = 0; count < 4; ++count) join();
  const auto id = warmer.declare(request_for(1), Origin::settings).value();
  const auto fail_loads = [this] {
    const auto orders = warmer.plan(now += 1min);
    for (const Order& order : orders) {
      warmer.note_casualty(order, /*certain=*/false, now);
      warmer.finish(order, /*served=*/false, {}, now);
    }
    return orders;
  };
  EXPECT_EQ(fail_loads().size(), 2);
  EXPECT_EQ(warm(), Replicas{});

  const auto orders = fail_loads();
  ASSERT_EQ(orders.size(), 2);
  for (const Order& order : orders) router.observe(order.replica, core::Probe::unreachable, now);
  warm();

  now += 2h;
  EXPECT_EQ(warm(), Replicas{});
  EXPECT_EQ(warmer.barred().declared, std::vector{id});
}

TEST_F(WarmerTest, LoadsAReplicaThatCrashedUnderLoadBeforeAnyRealRequest) {
  join();
  warmer.declare(request_for(1), Origin::settings);
  warm();
  for (Hash other = 2; other < 10; ++other) {
    router.finish(router.submit(prompt_of(other, 1), now).ticket, core::Outcome::broken, {}, now);
  }
  router.observe(0, core::Probe::unreachable, now);
  warm();
  now += 1min;
  router.observe(0, core::Probe::passed, now);
  ASSERT_TRUE(router.fleet()[0].health.on_trial());

  EXPECT_EQ(warm(), Replicas{0});
}

TEST_F(WarmerTest, ACacheClearedDuringOneLoadGetsTheEarlierOnesAgain) {
  join();
  router.kv_feeds().start(0);
  warmer.declare(request_for(1), Origin::settings);
  warm();
  warmer.declare(request_for(2), Origin::settings);
  const auto orders = warmer.plan(now);
  ASSERT_EQ(orders.size(), 1);
  router.kv_feeds().find(0)->restarted();
  router.heed_kv_feed(0);
  warmer.finish(orders[0], /*served=*/true, {}, now);

  sent_to(0);

  EXPECT_EQ(router.look_up(request_for(1)->prefix).reach[0].held_bytes, prefix_blocks * block_bytes);
}

TEST_F(WarmerTest, ARestartedReplicaDoesNotWaitOutItsOldRefusals) {
  join();
  warmer.declare(request_for(1), Origin::settings);
  for (int tick = 0; tick < 200; ++tick) warm(/*served=*/false);
  router.observe(0, core::Probe::unreachable, now);
  router.observe(0, core::Probe::passed, now);

  EXPECT_EQ(warm(), Replicas{0});
}

TEST_F(WarmerTest, ADeclaredPrefixOutlivesManyCachesOfOtherTextWithinTheBudget) {
  join(30'000);
  warmer.declare(request_for(1), Origin::admin);
  warm();
  double real_tokens = 0;
  for (Hash other = 2; other < 200; ++other) {
    serve(prompt_of(other, 1));
    real_tokens += static_cast<double>(prompt_of(other, 1).size_bytes) / nominal_bytes_per_token;
    warm();
    ASSERT_EQ(router.look_up(request_for(1)->prefix).reach[0].held_bytes, prefix_blocks * block_bytes) << other;
  }
  EXPECT_GT(budget_tokens, 0);
  EXPECT_LT(budget_tokens, 0.01 * real_tokens);
}

TEST_F(WarmerTest, MoreDeclaredThanFitsCostsNoMoreThanTheBudget) {
  join(3000);
  for (Hash prefix = 1; prefix <= 8; ++prefix) warmer.declare(request_for(prefix), Origin::settings);
  double real_tokens = 0;
  for (Hash other = 100; other < 300; ++other) {
    serve(prompt_of(other, 1));
    real_tokens += static_cast<double>(prompt_of(other, 1).size_bytes) / nominal_bytes_per_token;
    warm();
  }
  EXPECT_GT(budget_tokens, 0);
  EXPECT_LE(budget_tokens, Warmer::budget_share * real_tokens);
}

TEST_F(WarmerTest, YieldsToPrefillAndToAnotherGateway) {
  join();
  warmer.declare(request_for(1), Origin::settings);
  Fingerprint real = prompt_of(2, 1);
  real.stream = true;
  const core::Ticket ticket = router.submit(real, now).ticket;
  EXPECT_EQ(warm(), Replicas{});

  router.first_token(ticket, now);
  warmer.set_standby(true);
  EXPECT_EQ(warm(), Replicas{});

  warmer.set_standby(false);
  EXPECT_EQ(warm(), Replicas{0});
}

TEST_F(WarmerTest, NeverQueuesForAFullReplica) {
  join();
  router.set_limits({.in_flight_max = 1});
  warmer.declare(request_for(1), Origin::settings);
  router.first_token(router.submit(prompt_of(2, 1), now).ticket, now);
  now += 10s;

  EXPECT_EQ(warm(), Replicas{});
  EXPECT_EQ(router.waiting(), 0);
}

TEST_F(WarmerTest, BacksOffFromRefusalsAndEjectsNobody) {
  join();
  warmer.declare(request_for(1), Origin::settings);
  std::size_t attempts = 0;
  for (int tick = 0; tick < 300; ++tick) attempts += warm(/*served=*/false).size();

  EXPECT_GE(attempts, 2);
  EXPECT_LE(attempts, 8);
  EXPECT_TRUE(router.fleet()[0].health.usable(now));
}

TEST_F(WarmerTest, AJoiningReplicaGetsAHotPrefix) {
  warmer.set_automatic(true);
  join();
  make_popular(1);

  EXPECT_EQ(sent_to(join()), 1);
}

TEST_F(WarmerTest, ADrainingReplicaHandsItsPrefixOver) {
  warmer.set_automatic(true);
  join();
  join();
  router.set_membership(1, core::Replica::Membership::draining);
  make_popular(1);
  router.set_membership(1, core::Replica::Membership::active);
  EXPECT_EQ(sent_to(1), 0);

  router.set_membership(0, core::Replica::Membership::draining);

  EXPECT_EQ(sent_to(1), 1);
}

TEST_F(WarmerTest, AGrowingConversationIsNoStaticPart) {
  warmer.set_automatic(true);
  join();
  for (std::uint32_t turn = 1; turn < 20; ++turn) {
    EXPECT_FALSE(warmer.note(prompt_of(1, 1, turn), now));
    serve(prompt_of(1, 1, turn));
  }
  EXPECT_TRUE(warmer.note(prompt_of(1, 2), now));
}

TEST_F(WarmerTest, TextStaysWithinItsBoundAndGoesWhenTurnedOff) {
  constexpr std::size_t bytes_max = 20'000;
  warmer.set_automatic(true, bytes_max);
  join();
  for (Hash request = 0; request < 200; ++request) {
    serve(prompt_of(request / 4, request), request / 4);
    warm();
    ASSERT_LE(warmer.status().text_bytes, bytes_max);
  }
  EXPECT_GT(warmer.status().text_bytes, 0);

  warmer.set_automatic(false);

  EXPECT_EQ(warmer.status().text_bytes, 0);
}

}  // namespace
}  // namespace warmroute::warming
