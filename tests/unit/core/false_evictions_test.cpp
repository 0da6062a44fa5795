// No cache here is ever full, so no miss is an eviction.

#include <gtest/gtest.h>

#include "base/random.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

struct Telling {
  bool replies = false;  // have counts
  bool metrics = false;
};

class FalseEvictions : public testing::TestWithParam<Telling> {
 protected:
  static constexpr std::uint64_t cache_tokens = 1'000'000;

  void start(std::uint32_t tokens_in_a_page) {
    page_tokens = tokens_in_a_page;
    report();
    capacity_at_start = learner().capacity_tokens();
  }

  // The engine finds `found_tokens`, in whole pages.
  Grant send(const Fingerprint& prompt, std::uint32_t found_tokens) {
    const std::uint32_t cached = found_tokens / page_tokens * page_tokens;
    prompt_total += prompt.size_bytes / nominal_bytes_per_token;
    cached_total += cached;
    const Grant grant = bench.serve(prompt, GetParam().replies ? std::optional(cached) : std::nullopt);
    report();
    return grant;
  }

  // Its turns always hit, and must always be expected to.
  void go_on_talking() {
    const auto tokens = static_cast<std::uint32_t>(2000 * conversation.size());
    conversation.push_back({1'000'000 + conversation.size(), 2000});
    EXPECT_GE(send(prompt_of(conversation), tokens).expected_cached_tokens + page_tokens, tokens);
  }

  void expect_nothing_learned() {
    EXPECT_EQ(learner().capacity_tokens(), capacity_at_start);
    EXPECT_EQ(learner().era(), 0);
  }

  void report() {
    if (!GetParam().metrics) return;
    const EngineReport metrics{.cache_tokens = cache_tokens,
                               .page_tokens = page_tokens,
                               .prompt_tokens_total = prompt_total,
                               .cached_tokens_total = cached_total};
    bench.router.observe(0, metrics, bench.now);
  }

  [[nodiscard]] const CacheLearner& learner() const { return bench.router.fleet()[0].learner; }

  Bench bench{1};
  std::vector<Part> conversation;
  std::uint32_t page_tokens = 1;
  std::uint64_t prompt_total = 0;
  std::uint64_t cached_total = 0;
  double capacity_at_start = 0;
};

TEST_P(FalseEvictions, PromptsShorterThanAPage) {
  start(528);
  for (std::uint64_t count = 1; count <= 300; ++count) {
    send(prompt_of({{0, 448}, {count, 64}}), count == 1 ? 0 : 448);
    if (count % 100 == 0) go_on_talking();
  }
  expect_nothing_learned();
}

TEST_P(FalseEvictions, RequestsThatSkipTheCache) {
  start(16);
  auto with_image = prompt_of({{0, 3000}});
  with_image.may_skip_cache = true;
  for (int count = 1; count <= 200; ++count) {
    send(with_image, 0);
    if (count % 50 == 0) go_on_talking();
  }
  expect_nothing_learned();
}

TEST_P(FalseEvictions, AModelThatResumesOnlyWherePromptsEnded) {
  start(16);
  Random random(1);
  for (std::uint64_t count = 1; count <= 200; ++count) {
    send(prompt_of({{random.below(20), 3000}, {100 + count, 200}}), 0);
    if (count % 40 == 0) go_on_talking();
  }
  expect_nothing_learned();
}

INSTANTIATE_TEST_SUITE_P(By, FalseEvictions,
                         testing::Values(Telling{.replies = true}, Telling{.metrics = true},
                                         Telling{.replies = true, .metrics = true}),
                         [](const auto& each) {
                           return std::string(each.param.replies ? "Replies" : "") +
                                  (each.param.metrics ? "Metrics" : "");
                         });

TEST(ShortPrompts, PushNothingOutOfACacheOfLargePages) {
  Bench bench(1);
  bench.router.observe(0, EngineReport{.cache_tokens = 20'000, .page_tokens = 528}, bench.now);
  const auto history = prompt_of({{0, 2112}});
  bench.serve(history);
  for (std::uint64_t count = 1; count <= 100; ++count) bench.serve(prompt_of({{count, 500}}));
  EXPECT_EQ(bench.serve(history).expected_cached_tokens, 2112);
}

TEST(MissesOfNoKnownCause, DoNotShrinkACacheThatStillHoldsOlderPrompts) {
  Bench bench(1);
  bench.router.observe(0, EngineReport{.cache_tokens = 1'000'000, .page_tokens = 16}, bench.now);
  for (std::uint64_t old = 0; old < 50; ++old) bench.serve(prompt_of({{old, 2000}}), 0);
  for (std::uint64_t old = 0; old < 50; ++old) {
    bench.serve(prompt_of({{old, 2000}}), 1984);
    for (int count = 0; count < 4; ++count) bench.serve(prompt_of({{999, 2000}}), 0);
  }
  EXPECT_EQ(bench.router.fleet()[0].learner.capacity_tokens(), 1'000'000);
}

}  // namespace
}  // namespace warmroute::core
