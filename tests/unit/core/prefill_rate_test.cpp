#include <gtest/gtest.h>

#include <array>
#include <vector>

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

TEST(PrefillRate, OtherPromptsDoNotVouchForOneThatOnlyLooksNew) {
  Served engine;
  engine.prompt_tokens += 20'000;  // computed for another client, and not yet reported
  engine.stream(40'000, 0, 39'900);
  EXPECT_EQ(engine.load.prefill_bytes_per_second(), std::nullopt);
}

TEST(PrefillRate, WithoutCountersAGuessTellsNothing) {
  Load load;
  const Time now = Time() + 1h;
  Load::Charge charge = load.add(40'000, 0, true, now);
  load.first_token(charge, now + 20ms);
  load.measure(charge, {}, now + 1s);
  EXPECT_EQ(load.prefill_bytes_per_second(), std::nullopt);
}

TEST(PrefillRate, PromptsThatShareAStepDoNotTimeEachOther) {
  for (const auto sizes : {std::array{200U, 12'000U}, std::array{5000U, 30'000U}}) {
    Served engine;
    engine.stream(8000, 0, 0);
    auto charges =
        std::array{engine.load.add(sizes[0], 0, true, engine.now), engine.load.add(sizes[1], 0, true, engine.now)};
    engine.now += from_seconds((sizes[0] + sizes[1]) / bytes_per_second);
    for (Load::Charge& charge : charges) engine.load.first_token(charge, engine.now += 100us);
    for (Load::Charge& charge : charges) {
      engine.load.measure(charge, {.prompt_tokens = charge.prompt_bytes / token_bytes, .cached_tokens = 0}, engine.now);
      EXPECT_NEAR(engine.error(), 0, 0.1) << sizes[0];
    }
  }
}

// Rounds of plain replies that all end together, with the prompts of the whole round computed in their time.
std::optional<double> rate_from_plain_rounds(bool is_warm_unknown_to_us) {
  Load load;
  Time now = Time() + 1h;
  for (std::uint32_t round = 0; round < 30; ++round) {
    const std::uint32_t prompt_bytes = 4000 + (round % 5 * 1000);
    const std::uint32_t cached_bytes = is_warm_unknown_to_us ? prompt_bytes / 10 * 9 : 0;
    std::vector<Load::Charge> charges;
    for (std::uint32_t count = 0; count < 4 + (round % 3); ++count)
      charges.push_back(load.add(prompt_bytes, 0, false, now));
    now += 1s + from_seconds(static_cast<double>(charges.size()) * (prompt_bytes - cached_bytes) / bytes_per_second);
    for (Load::Charge& charge : charges) load.remove(charge, now);
    const Usage usage{
        .prompt_tokens = prompt_bytes / token_bytes, .cached_tokens = cached_bytes / token_bytes, .output_tokens = 100};
    for (const Load::Charge& charge : charges) load.measure(charge, usage, now);
  }
  return load.prefill_bytes_per_second();
}

TEST(PrefillRate, APlainReplyHasWaitedForOtherPromptsToo) {
  EXPECT_NEAR(rate_from_plain_rounds(false).value_or(0) / bytes_per_second, 1, 0.1);
  EXPECT_EQ(rate_from_plain_rounds(true), std::nullopt);
}

TEST(TokenTimes, TheQuietestIsKnownOnAFleetThatIsNeverIdle) {
  TokenTimes times;
  EXPECT_FALSE(times.quietest());
  times.measure(30, 100, 4s, Time() + 1h);
  times.measure(7, 101, 2s, Time() + 1h);
  EXPECT_EQ(times.quietest().value().tokens_per_second, 50);
  EXPECT_EQ(times.quietest().value().requests, 8);
}

}  // namespace
}  // namespace warmroute::core
