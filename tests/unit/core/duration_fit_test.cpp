#include "core/fleet/duration_fit.hpp"

#include <gtest/gtest.h>

namespace warmroute::core {
namespace {

TEST(DurationFit, FindsThePrefillsPartOnlyWhereTheWorkVaries) {
  DurationFit varied;
  DurationFit steady;
  for (int reply = 0; reply < 300; ++reply) {
    const double work = 1000.0 * (reply % 7);
    const double output = 10.0 * (reply % 5);
    varied.add(work, output, from_seconds(0.1 + (work * 2e-5) + (output * 0.02)));
    steady.add(9000, output, from_seconds(1 + (output * 0.02)));
  }
  EXPECT_NEAR(varied.seconds_per_work().value_or(0), 2e-5, 1e-8);
  EXPECT_EQ(steady.seconds_per_work(), std::nullopt);
}

}  // namespace
}  // namespace warmroute::core
