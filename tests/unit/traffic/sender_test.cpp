#include "traffic/sender.hpp"

#include <gtest/gtest.h>

#include "emulator/fleet.hpp"

namespace warmroute::traffic {
namespace {

emulator::Fleet start_replica(double speed) {
  return std::move(*emulator::Fleet::start({.engine = {.speed = speed}}, {.host = "127.0.0.1", .port = 0}, 1));
}

sim::Workload three_turns(sim::Loop loop) {
  const sim::Session session{.preamble = {{1, 500}},
                             .turns = {{{2, 50}, {3, 200}, 1ms}, {{4, 50}, {5, 200}, 2ms}, {{6, 50}, {7, 200}, 3ms}}};
  return {.sessions = {session}, .loop = loop};
}

TEST(Sender, AClosedLoopWaitsForEachAnswerAndRepeatsIt) {
  const auto fleet = start_replica(500);
  const Sent sent = send(three_turns(sim::Loop::closed), {.url = fleet.urls()[0], .model = "emulated"});
  ASSERT_EQ(sent.first_failure, "");
  ASSERT_EQ(sent.records.size(), 3);
  for (std::size_t turn = 1; turn < 3; ++turn) {
    const sim::Record& before = sent.records[turn - 1];
    const sim::Record& record = sent.records[turn];
    EXPECT_GE(record.sent, before.finished + 2ms);
    EXPECT_GT(record.ttft(), 0ms);
    EXPECT_EQ(record.output_tokens, 200);
    EXPECT_EQ(record.cached_tokens, (before.prompt_tokens + 199) / 16 * 16);
  }
}

TEST(Sender, AnOpenLoopKeepsItsScheduleWhileRepliesStall) {
  const auto fleet = start_replica(0.001);
  const Sent sent = send(three_turns(sim::Loop::open), {.url = fleet.urls()[0], .model = "emulated", .patience = 50ms});
  EXPECT_EQ(sent.first_failure, "timed out");
  ASSERT_EQ(sent.records.size(), 3);
  EXPECT_EQ(sent.records[2].sent, 6ms);
}

TEST(Sender, RefusalsAreCountedAndExplained) {
  const auto fleet = start_replica(500);
  const Sent sent = send(three_turns(sim::Loop::closed), {.url = fleet.urls()[0], .model = "unknown"});
  EXPECT_EQ(sent.first_failure, "status 404");
  EXPECT_EQ(sim::summarize(sent.records).failures, 3);
}

}  // namespace
}  // namespace warmroute::traffic
