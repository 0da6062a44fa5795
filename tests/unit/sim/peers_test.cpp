#include <gtest/gtest.h>

#include "lab/sim/world.hpp"

namespace warmroute::sim {
namespace {

Session ask(std::uint64_t prefix, std::uint32_t own_tokens, Duration time, std::uint32_t output_tokens = 10) {
  const auto id = static_cast<std::uint64_t>(time.count());
  return {{{prefix, 8000}}, {{{id, own_tokens}, {id + 1, output_tokens}, time}}};
}

bool last_follows_first(Peer peer, std::vector<Session> sessions, std::vector<Change> changes = {}) {
  const Scenario scenario{.replicas = std::vector<EngineSettings>(2), .peer = peer, .changes = std::move(changes)};
  const auto records = simulate({.sessions = std::move(sessions)}, scenario);
  return records.back().replica == records.front().replica;
}

TEST(Peers, AllFollowAPrefixButOnlySglangMissesARestart) {
  for (const Peer peer :
       {Peer::sglang, Peer::llm_d, Peer::llm_d_optimised, Peer::dynamo, Peer::dynamo_tuned, Peer::lmetric}) {
    const std::vector sessions{ask(1, 100, 1s), ask(1, 100, 10s)};
    EXPECT_TRUE(last_follows_first(peer, sessions));
    EXPECT_EQ(last_follows_first(peer, sessions, {{.time = 5s, .kind = Change::Kind::restart}}), peer == Peer::sglang);
  }
}

TEST(Peers, SmallMatchesFallUnderTheirThresholds) {
  EXPECT_TRUE(last_follows_first(Peer::sglang, {ask(1, 100, 1s), ask(1, 18'000, 10s)}));
  EXPECT_FALSE(last_follows_first(Peer::sglang, {ask(1, 100, 1s), ask(1, 19'000, 10s)}));
  const auto behind_prefill = [](std::uint32_t own_tokens) {
    return std::vector{ask(1, 100, 1s), ask(1, 50'000, 5s), ask(1, own_tokens, 6s)};
  };
  EXPECT_TRUE(last_follows_first(Peer::llm_d_optimised, behind_prefill(1900)));
  EXPECT_FALSE(last_follows_first(Peer::llm_d_optimised, behind_prefill(2100)));
}

TEST(Peers, DynamoAddsRunningPromptsAndLmetricMultipliesByRequests) {
  EXPECT_FALSE(last_follows_first(Peer::dynamo, {ask(1, 100, 1s, 5000), ask(1, 100, 5s)}));
  EXPECT_TRUE(last_follows_first(Peer::dynamo_tuned, {ask(1, 100, 1s, 5000), ask(1, 100, 5s)}));
  EXPECT_TRUE(last_follows_first(Peer::lmetric, {ask(1, 100, 1s, 5000), ask(1, 7900, 5s)}));
  EXPECT_FALSE(last_follows_first(Peer::lmetric, {ask(1, 100, 1s, 5000), ask(1, 8100, 5s)}));
}

}  // namespace
}  // namespace warmroute::sim
