#include "core/failover/attempts.hpp"

#include <gtest/gtest.h>

namespace warmroute::core {
namespace {

TEST(After, OnlyAnAttemptThatDidNoWorkIsFollowed) {
  for (const Outcome outcome : {Outcome::served, Outcome::cancelled}) EXPECT_EQ(after(outcome, {}), Next::conclude);
  for (const Outcome outcome : {Outcome::busy, Outcome::broken, Outcome::errored, Outcome::rejected}) {
    EXPECT_EQ(after(outcome, {}), Next::move_on);
    EXPECT_EQ(after(outcome, {.client_has_bytes = true}), Next::conclude);
    EXPECT_EQ(after(outcome, {.is_repeatable = false}), Next::conclude);
  }
}

TEST(After, ARequestThatReachedNobodyMovesOnWhileItCan) {
  EXPECT_EQ(after(Outcome::unreachable, {.client_has_bytes = true, .is_repeatable = false}), Next::move_on);
  EXPECT_EQ(after(Outcome::unreachable, {.can_go_on = false}), Next::conclude);
}

}  // namespace
}  // namespace warmroute::core
