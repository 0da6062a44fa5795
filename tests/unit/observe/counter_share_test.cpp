#include "observe/counter_share.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <numeric>

#include "base/random.hpp"

namespace warmroute::observe {
namespace {

// An engine that has served others before, and what has been made of its counters since.
class Counters : public testing::Test {
 protected:
  Counters() { look(); }

  void engine_counts(std::uint64_t prompt_tokens, std::uint64_t cached_tokens) {
    prompts += prompt_tokens;
    hits += cached_tokens;
    ++requests;
  }

  void reply(double guessed_tokens) { share.note_uncounted({.requests = 1, .guessed_tokens = guessed_tokens}); }

  void look(double running_tokens = 0) {
    const EngineReport report{.prompt_tokens_total = prompts, .cached_tokens_total = hits, .requests_total = requests};
    if (const auto claim = share.read(report, {.running_tokens = running_tokens})) {
      claimed += claim->prompt_tokens;
      claimed_hits += claim->cached_tokens;
    }
  }

  CounterShare share;
  std::uint64_t prompts = 1'000'000;
  std::uint64_t hits = 10;
  std::uint64_t requests = 500;
  double claimed = 0;
  double claimed_hits = 0;
};

TEST_F(Counters, CorrectTheGuessOfAnOnlyClient) {
  engine_counts(1500, 1024);
  reply(1000);
  look();
  EXPECT_DOUBLE_EQ(claimed, 1500);
  EXPECT_DOUBLE_EQ(claimed_hits, 1024);
}

TEST_F(Counters, GiveUsOurOwnShareBesideOthers) {
  for (int count = 0; count < 2; ++count) engine_counts(1000, 800);
  reply(1000);
  look();
  EXPECT_DOUBLE_EQ(claimed, 1000);
  EXPECT_DOUBLE_EQ(claimed_hits, 800);
}

TEST_F(Counters, ForgetWhatOthersDidBeforeOurRequest) {
  engine_counts(50'000, 0);
  look();
  engine_counts(1000, 800);
  reply(1000);
  look();
  EXPECT_DOUBLE_EQ(claimed_hits, 800);
}

TEST_F(Counters, LeaveOutWhatRepliesHaveCounted) {
  engine_counts(5000, 4992);
  share.note_counted(5000, 4992);
  engine_counts(1000, 0);
  reply(1000);
  look();
  EXPECT_DOUBLE_EQ(claimed, 1000);
  EXPECT_DOUBLE_EQ(claimed_hits, 0);
}

TEST_F(Counters, MayLagBehindTheReply) {
  reply(1000);
  look();
  engine_counts(1000, 500);
  look();
  EXPECT_DOUBLE_EQ(claimed_hits, 500);
}

TEST_F(Counters, BeginAgainAfterARestart) {
  prompts = hits = requests = 0;
  engine_counts(1000, 500);
  reply(1000);
  look();
  EXPECT_DOUBLE_EQ(claimed_hits, 500);
}

TEST_F(Counters, AreNotCountedOnOnceTheyHaveGone) {
  share.read({}, {});
  EXPECT_TRUE(share.has_counters());
  for (int count = 0; count < 3; ++count) share.read({}, {});
  EXPECT_FALSE(share.has_counters());
}

TEST_F(Counters, ThatNeverMoveClaimNothing) {
  for (int count = 0; count < 10; ++count) {
    reply(1000);
    look();
  }
  EXPECT_EQ(claimed, 0);
}

TEST_F(Counters, GiveTheRateOfAnEngineThatIsNeverIdle) {
  for (const double guess_error : {0.7, 1.0, 1.3}) {
    Random random(3);
    const auto before = std::pair(prompts, hits);
    claimed = claimed_hits = 0;
    std::deque<double> running;
    for (int count = 0; count < 2000; ++count) {
      const std::uint64_t tokens = 200 + random.below(4000);
      engine_counts(tokens, count < 500 ? 0 : random.below(tokens));
      running.push_back(guess_error * static_cast<double>(tokens));
      for (; running.size() > 8; running.pop_front()) reply(running.front());
      if (count % 10 == 0) look(std::reduce(running.begin(), running.end()));
    }
    const double rate = static_cast<double>(hits - before.second) / static_cast<double>(prompts - before.first);
    EXPECT_NEAR(claimed_hits / claimed, rate, 0.01) << guess_error;
    for (int count = 0; count < 3; ++count) look();
  }
}

}  // namespace
}  // namespace warmroute::observe
