#include "pipeline/relay.hpp"

#include <gtest/gtest.h>

namespace warmroute::pipeline {
namespace {

TEST(Relay, OnlySilenceEndsAReplyThatHasBegun) {
  using enum Relay::Progress;
  const Relay::Timing timing{.first_token_by = Time(10min), .silence_max = 5min};
  EXPECT_EQ(timing.deadline(nothing, Time(9min)), Time(10min));
  EXPECT_EQ(timing.deadline(no_token_yet, Time(1min)), Time(10min));
  EXPECT_EQ(timing.deadline(no_token_yet, Time(9min)), Time(14min));
  EXPECT_EQ(timing.deadline(flowing, Time(1min)), Time(6min));
  EXPECT_EQ(timing.deadline(flowing, Time(20min)), Time(25min));
}

}  // namespace
}  // namespace warmroute::pipeline
