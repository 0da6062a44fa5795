// What operators have reported of other gateways, where it takes time and load to show.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>

#include "lab/sim/generators.hpp"
#include "lab/sim/world.hpp"

namespace warmroute::sim {
namespace {

using Records = std::vector<Record>;
using Condition = std::function<bool(const Record&)>;

Records where(Records records, const Condition& condition) {
  std::erase_if(records, std::not_fn(condition));
  return records;
}

Records sent_between(const Records& records, Duration from, Duration to) {
  return where(records, [=](const Record& record) { return from <= record.sent && record.sent < to; });
}

// NaN, and so a failure, when there are no records.
double share(const Records& records, const Condition& condition) {
  return static_cast<double>(std::ranges::count_if(records, condition)) / static_cast<double>(records.size());
}

// Where each conversation that had begun by then last was.
std::map<std::uint32_t, std::uint32_t> homes_at(const Records& records, Duration time) {
  std::map<std::uint32_t, std::uint32_t> homes;
  for (const Record& record : sent_between(records, 0s, time)) homes[record.session] = record.replica.value();
  return homes;
}

class FieldCase : public testing::TestWithParam<std::uint64_t> {
 protected:
  static Records run(const Conversations& shape, std::size_t replicas, std::vector<Change> changes = {}) {
    const Records records =
        simulate(generate(shape, GetParam()), {.replicas = std::vector<EngineSettings>(replicas), .changes = changes});
    EXPECT_EQ(summarize(records).failures, 0);
    return records;
  }
};

INSTANTIATE_TEST_SUITE_P(Seeds, FieldCase, testing::Values(1, 2, 3));

TEST_P(FieldCase, ConversationsOnOnePreambleSpreadEvenlyAndStayPut) {
  const Summary summary = summarize(run({.conversations = 64, .preamble_tokens = 15'000, .turns = {20, 20}}, 4));
  ASSERT_EQ(summary.requests_by_replica.size(), 4);
  for (const std::size_t requests : summary.requests_by_replica) EXPECT_NEAR(requests, 320, 80);
  EXPECT_LT(summary.moved_share, 0.05);
}

TEST_P(FieldCase, AgentsThatStartColdDoNotPileOntoOneReplica) {
  for (const Duration ramp : {0s, 2s, 10s}) {
    const Summary summary = summarize(run({.conversations = 32, .ramp = ramp, .turns = {10, 30}}, 4));
    EXPECT_LT(summary.busiest_share, 0.40) << "starting within " << to_seconds(ramp) << " s";
    EXPECT_LT(summary.moved_share, 0.15) << "starting within " << to_seconds(ramp) << " s";
  }
}

constexpr Conversations steady_load{.conversations = 160, .turns = {30, 30}};
constexpr Change slowdown{.time = 40s, .kind = Change::Kind::set_speed, .replica = 0, .speed = 0.1};

TEST_P(FieldCase, ASlowReplicaDisturbsNoOtherReplicasConversations) {
  const Records records = run(steady_load, 8, {slowdown});
  const auto homes = homes_at(records, slowdown.time);
  const Records others = where(sent_between(records, slowdown.time, 1h),
                               [&](const Record& record) { return homes.at(record.session) != 0; });
  ASSERT_GT(others.size(), 1000);
  EXPECT_LT(summarize(others).moved_share, 0.02);
}

TEST_P(FieldCase, ASlowReplicasConversationsMoveWhereThatPays) {
  const Records records = run(steady_load, 8, {slowdown});
  const auto homes = homes_at(records, slowdown.time);
  const Records own = where(sent_between(records, slowdown.time, 1h),
                            [&](const Record& record) { return homes.at(record.session) == 0; });
  // At a tenth of the speed each reply takes many times longer than computing its history elsewhere.
  EXPECT_LT(share(own, [](const Record& record) { return record.replica == 0; }), 0.5);
}

constexpr Conversations rising_load{.conversations = 300, .ramp = 180s, .turns = {20, 20}};
constexpr Change joining{.time = 120s, .kind = Change::Kind::add};

bool on_newcomer(const Record& record) { return record.replica >= 2; }

TEST_P(FieldCase, NewConversationsGoToNewReplicasAtOnce) {
  const Records records = run(rising_load, 2, {joining, joining});
  const Records first_turns = where(sent_between(records, joining.time, joining.time + 10s),
                                    [](const Record& record) { return record.turn == 0; });
  EXPECT_GT(share(first_turns, on_newcomer), 0.8);
}

TEST_P(FieldCase, OldConversationsGoToNewReplicasGraduallyWithNoLatencySpike) {
  const Records records = run(rising_load, 2, {joining, joining});
  const auto homes = homes_at(records, joining.time);
  const Records old = where(records, [&](const Record& record) { return homes.contains(record.session); });
  const double moved_early = share(sent_between(old, joining.time, joining.time + 5s), on_newcomer);
  const double moved_later = share(sent_between(old, joining.time + 30s, joining.time + 60s), on_newcomer);
  EXPECT_LT(moved_early, 0.5);
  EXPECT_GT(moved_later, moved_early);

  const Records without_newcomers = run(rising_load, 2);
  EXPECT_LE(to_seconds(summarize(sent_between(records, joining.time, joining.time + 30s)).ttft_p99),
            to_seconds(summarize(sent_between(without_newcomers, joining.time, joining.time + 30s)).ttft_p99));
}

}  // namespace
}  // namespace warmroute::sim
