#include "lab/traffic/sender.hpp"

#include <gtest/gtest.h>

#include "lab/emulator/fleet.hpp"
#include "lab/traffic/chat.hpp"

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
  EXPECT_EQ(sent.failures.at("status 404"), 3);
}

TEST(Sender, WholePromptsShareTheirPrefixesInEitherApi) {
  const sim::Session session{.turns = {{.output = {7, 2}, .prompt = {{1, 1024}, {2, 512}}},
                                       {.output = {8, 2}, .prompt = {{1, 1024}, {3, 512}}},
                                       {.output = {9, 2}, .prompt = {{3, 512}, {1, 1024}}}}};
  for (const Api api : {Api::chat, Api::completions}) {
    const auto fleet = start_replica(500);
    Target target{.url = fleet.urls()[0], .api = api};
    target.model = *first_model(target);
    const Sent sent = send({.sessions = {session}, .loop = sim::Loop::closed}, target);
    ASSERT_EQ(sent.first_failure, "");
    EXPECT_NEAR(sent.records[1].prompt_tokens, 1536, 8);
    EXPECT_EQ(sent.records[1].cached_tokens, 1024);
    EXPECT_EQ(sent.records[2].cached_tokens, 0);
  }
}

TEST(Sender, StoppingKeepsOnlyTheRequestsThatEnded) {
  const auto fleet = start_replica(10);
  const sim::Session session{.turns = {{{1, 5}, {2, 1}, 0ms}, {{3, 5}, {4, 100'000}, 0ms}, {{5, 5}, {6, 1}, 1h}}};
  const Sent sent = send({.sessions = {session}}, {.url = fleet.urls()[0], .model = "emulated"},
                         [](const Progress& progress) { return progress.sent < 2 || progress.ended < 1; });
  ASSERT_EQ(sent.records.size(), 1);
  EXPECT_TRUE(sent.records[0].succeeded);
}

TEST(Sender, ALoggedBodyChangesOnlyInStreamingAndUsage) {
  const auto bare = logged_request(R"({"model":"m","stream":false,"messages":[],"top_p":0.7,"timestamp":5})", "");
  EXPECT_EQ(bare->api, Api::chat);
  EXPECT_EQ(bare->body,
            R"({"model":"m","messages":[],"top_p":0.7,"stream":true,"stream_options":{"include_usage":true}})");
  const auto batch = logged_request(R"({"custom_id":"1","body":{"model":"m","prompt":"a\"b"}})", "other");
  EXPECT_EQ(batch->api, Api::completions);
  EXPECT_EQ(batch->body, R"({"model":"other","prompt":"a\"b","stream":true,"stream_options":{"include_usage":true}})");
}

}  // namespace
}  // namespace warmroute::traffic
