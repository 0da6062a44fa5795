#include "base/random.hpp"

#include <gtest/gtest.h>

#include <array>

namespace warmroute {
namespace {

TEST(Random, ASeedReplaysItsSequence) {
  Random first(7);
  Random again(7);
  Random other(8);
  for (int i = 0; i < 100; ++i) {
    const auto value = first.next();
    EXPECT_EQ(value, again.next());
    EXPECT_NE(value, other.next());
  }
}

TEST(Random, DrawsEvenly) {
  Random random(1);
  std::array<int, 10> counts{};
  for (int i = 0; i < 10'000; ++i) ++counts.at(static_cast<std::size_t>(random.uniform() * 10));
  for (const int count : counts) EXPECT_NEAR(count, 1000, 120);
}

TEST(Hash, AChainDependsOnOrder) { EXPECT_NE(chain(chain(0, 1), 2), chain(chain(0, 2), 1)); }

}  // namespace
}  // namespace warmroute
