#include "watch/kv_sequence.hpp"

#include <gtest/gtest.h>

#include <initializer_list>

#include "kv_notes.hpp"

namespace warmroute::watch {
namespace {

struct SequencedFeed {
  using Numbers = std::initializer_list<std::uint64_t>;

  // It has had the batches 9 and 10.
  explicit SequencedFeed(bool can_replay) : sequence(notes, can_replay) {
    sequence.connected();
    if (can_replay) {
      answer(0, {9, 10});
    } else {
      live({9, 10});
    }
    EXPECT_EQ(notes.take(), "up 9 10");
  }

  void live(Numbers numbers) {
    for (const auto number : numbers) {
      EXPECT_FALSE(sequence.is_replaying());
      sequence.live(number, marked_batch(process + number));
    }
  }

  void begin_answer(std::uint64_t asked_from, Numbers numbers) {
    EXPECT_EQ(sequence.take_request(), asked_from);
    for (const auto number : numbers) sequence.replayed(number, marked_batch(process + number));
  }

  void answer(std::uint64_t asked_from, Numbers numbers) {
    begin_answer(asked_from, numbers);
    sequence.replay_ended();
  }

  void reconnect(std::uint64_t to_process) {
    sequence.disconnected();
    process = to_process;
    sequence.connected();
  }

  KvNotes notes;
  KvSequence sequence;
  std::uint64_t process = 0;  // added to each mark
};

TEST(KvSequence, ReplaysAGapOnce) {
  SequencedFeed feed(true);
  feed.live({16});
  feed.answer(11, {11, 12, 13, 14, 15, 16, 17});
  feed.live({17, 18});
  EXPECT_EQ(feed.notes.take(), "11 12 13 14 15 16 17 18");
}

TEST(KvSequence, ReportsAGapWithoutReplay) {
  SequencedFeed feed(false);
  feed.live({16, 17});
  EXPECT_EQ(feed.notes.take(), "lost 16 17");
}

TEST(KvSequence, ReportsWhatTheEngineNoLongerHas) {
  SequencedFeed feed(true);
  feed.live({16});
  feed.answer(11, {14, 15, 16});
  EXPECT_EQ(feed.notes.take(), "lost 14 15 16");
}

TEST(KvSequence, GoesOnWhenTheReplaySocketIsSilent) {
  SequencedFeed feed(true);
  feed.live({16});
  feed.sequence.replay_timed_out();
  feed.live({17});
  EXPECT_EQ(feed.notes.take(), "lost 16 17");
}

TEST(KvSequence, AsksAgainForWhatAnAnswerLacks) {
  SequencedFeed feed(true);
  feed.live({16});
  feed.begin_answer(11, {11, 14});
  feed.begin_answer(12, {12, 13});
  feed.sequence.replay_timed_out();
  feed.answer(14, {14, 15});
  EXPECT_EQ(feed.notes.take(), "11 12 13 14 15 16");
}

TEST(KvSequence, TakesALowerNumberForARestartAndARepeatForNothing) {
  SequencedFeed feed(false);
  feed.live({10, 0, 1});
  feed.reconnect(100);
  feed.live({1});
  EXPECT_EQ(feed.notes.take(), "restarted 0 1 down up restarted lost 101");
}

TEST(KvSequence, CatchesUpWithTheSameProcess) {
  SequencedFeed feed(true);
  feed.reconnect(0);
  feed.answer(10, {10, 11});
  feed.live({11, 12});
  EXPECT_EQ(feed.notes.take(), "down up 11 12");
}

TEST(KvSequence, KnowsANewProcessThatHasPassedTheOldNumber) {
  SequencedFeed feed(true);
  feed.reconnect(100);
  feed.begin_answer(10, {10});
  feed.answer(0, {0, 1});
  EXPECT_EQ(feed.notes.take(), "down up restarted 100 101");
}

TEST(KvSequence, KnowsANewProcessThatHasSaidNothing) {
  SequencedFeed feed(true);
  feed.reconnect(100);
  feed.answer(10, {});
  feed.answer(0, {});
  feed.live({0});
  EXPECT_EQ(feed.notes.take(), "down up restarted 100");
}

TEST(KvSequence, AMalformedBatchIsNoGap) {
  SequencedFeed feed(true);
  feed.sequence.live(11, "noise");
  feed.live({12});
  EXPECT_EQ(feed.notes.take(), "skipped 12");
}

}  // namespace
}  // namespace warmroute::watch
