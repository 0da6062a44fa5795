#include "core/fleet/load.hpp"

#include <gtest/gtest.h>

namespace warmroute::core {
namespace {

TEST(Load, WarmRequestsDoNotFlatterThePrefillRateThatIsShown) {
  constexpr double bytes_per_second = 8000;
  constexpr std::uint32_t prompt_bytes = 5000;
  Load load;
  Time now = Time() + 1h;
  for (int request = 0; request < 40; ++request) {
    const std::uint32_t cached_bytes = request % 4 == 0 ? 0 : 4700;
    Load::Charge charge = load.add(prompt_bytes, cached_bytes, true, now);
    now += 20ms + from_seconds((prompt_bytes - cached_bytes) / bytes_per_second);
    load.first_token(charge, now);
    load.measure(charge, {}, now);
    load.remove(charge, now);
  }

  EXPECT_NEAR(load.prefill_bytes_per_second().value_or(0), bytes_per_second, 0.05 * bytes_per_second);
}

}  // namespace
}  // namespace warmroute::core
