#include <gtest/gtest.h>

#include "core/fleet/load.hpp"

namespace warmroute::core {
namespace {

constexpr double bytes_per_second = 8000;
constexpr std::uint32_t token_bytes = 4;

// An engine with counters, whose streams have no counts.
struct Served {
  Served() { report(); }

  void stream(std::uint32_t prompt_bytes, std::uint32_t believed_cached, std::uint32_t cached) {
    Load::Charge charge = load.add(prompt_bytes, believed_cached, true, now);
    now += 20ms + (++streams % 3 * 1ms) + from_seconds((prompt_bytes - cached) / bytes_per_second);
    load.first_token(charge, now);
    prompt_tokens += prompt_bytes / token_bytes;
    cached_tokens += cached / token_bytes;
    report();
    load.measure(charge, {}, now);
    load.remove(charge, now);
    report();
  }

  void report() {
    EngineReport counters;
    counters.prompt_tokens_total = prompt_tokens;
    counters.cached_tokens_total = cached_tokens;
    load.read_report(counters, token_bytes, now);
  }

  [[nodiscard]] double error() const { return (load.prefill_bytes_per_second().value_or(0) / bytes_per_second) - 1; }

  Load load;
  Time now = Time() + 1h;
  int streams = 0;
  std::uint64_t prompt_tokens = 1'000'000;
  std::uint64_t cached_tokens = 0;
};

TEST(PrefillRate, WarmRequestsDoNotFlatterIt) {
  for (const std::uint32_t prompt_bytes : {5000U, 1500U}) {
    Served engine;
    for (int request = 0; request < 40; ++request) {
      const std::uint32_t cached = request % 4 == 0 ? 0 : prompt_bytes - 300;
      engine.stream(prompt_bytes, cached, cached);
    }
    EXPECT_NEAR(engine.error(), 0, 0.05) << prompt_bytes;
  }
}

TEST(PrefillRate, ShortPrefillsOfOneSizeTellNothing) {
  Served engine;
  for (int request = 0; request < 200; ++request) engine.stream(200, 0, 0);
  EXPECT_EQ(engine.load.prefill_bytes_per_second(), std::nullopt);
}

TEST(PrefillRate, APromptThatOnlyLooksNewAfterOurRestartIsLeftOut) {
  Served engine;
  engine.stream(40'000, 0, 39'900);
  for (int request = 0; request < 40; ++request) engine.stream(40'000, 39'900, 39'900);
  EXPECT_EQ(engine.load.prefill_bytes_per_second(), std::nullopt);

  engine.stream(8000, 0, 0);
  EXPECT_NEAR(engine.error(), 0, 0.05);
}

TEST(TokenTimes, TheQuietestIsKnownOnAFleetThatIsNeverIdle) {
  TokenTimes times;
  EXPECT_FALSE(times.quietest());
  times.measure(30, 100, 4s, Time() + 1h);
  times.measure(7, 100, 2s, Time() + 1h);
  EXPECT_EQ(times.quietest().value().tokens_per_second, 50);
  EXPECT_EQ(times.quietest().value().requests, 8);
}

}  // namespace
}  // namespace warmroute::core
