#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "base/random.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

constexpr std::uint32_t document_tokens = 2000;

// One replica whose engine really holds the last `documents_held` documents.
class Learning : public testing::Test {
 protected:
  Grant ask(std::uint64_t document) {
    const bool hit = std::erase(engine, document) > 0;
    engine.push_front(document);
    if (engine.size() > documents_held) engine.pop_back();
    return bench.serve(prompt_of({{document, document_tokens}}), hit ? document_tokens - 1 : 0);
  }

  void ask_at_random(int requests, std::uint64_t documents) {
    for (int count = 0; count < requests; ++count) ask(random.below(documents));
  }

  void report_capacity(std::uint64_t tokens) {
    bench.router.observe(0, EngineReport{.cache_tokens = tokens}, bench.now);
  }
  [[nodiscard]] double capacity_in_documents() const {
    return bench.router.fleet()[0].learner.capacity_tokens() / document_tokens;
  }

  Bench bench{1};
  Random random{5};
  std::deque<std::uint64_t> engine;
  std::size_t documents_held = 50;
};

TEST_F(Learning, CapacityIsFoundFromRepliesAlone) {
  ask_at_random(1000, 120);
  EXPECT_NEAR(capacity_in_documents(), 50, 3);
}

TEST_F(Learning, ACacheOfAFewPromptsIsFoundQuickly) {
  documents_held = 3;
  ask_at_random(60, 6);
  EXPECT_NEAR(capacity_in_documents(), 3, 0.75);
}

TEST_F(Learning, AReportedCapacityThatIsTooSmallGrows) {
  report_capacity(std::uint64_t{10} * document_tokens);
  ask_at_random(1000, 120);
  EXPECT_NEAR(capacity_in_documents(), 50, 3);
}

TEST_F(Learning, OneOddReplyCostsNeitherTheCapacityNorTheBeliefs) {
  report_capacity(std::uint64_t{50} * document_tokens);
  for (std::uint64_t document = 0; document < 10; ++document) ask(document);
  bench.serve(prompt_of({{9, document_tokens}}), 0);
  ask(8);
  EXPECT_NEAR(capacity_in_documents(), 50, 0.1);
  EXPECT_EQ(ask(7).expected_cached_tokens, document_tokens);
}

TEST_F(Learning, TheFirstReplyAfterARestartEndsTheBeliefs) {
  for (std::uint64_t document = 0; document < 10; ++document) ask(document);
  engine.clear();
  EXPECT_EQ(ask(3).expected_cached_tokens, document_tokens);
  EXPECT_EQ(ask(9).expected_cached_tokens, 0);
  EXPECT_EQ(ask(3).expected_cached_tokens, document_tokens);
}

TEST_F(Learning, ANewStartTimeEndsTheBeliefs) {
  bench.router.observe(0, EngineReport{.started_at = 1}, bench.now);
  ask(1);
  bench.router.observe(0, EngineReport{.started_at = 2}, bench.now);
  EXPECT_EQ(ask(1).expected_cached_tokens, 0);
}

TEST_F(Learning, AMissingCountIsNotAMiss) {
  const auto prompt = prompt_of({{1, document_tokens}});
  for (int count = 0; count < 10; ++count) bench.serve(prompt);
  EXPECT_EQ(bench.serve(prompt).expected_cached_tokens, document_tokens);
}

TEST_F(Learning, ATemplateThatRewritesTheLastTurnsDoesNotShrinkTheCache) {
  report_capacity(1'000'000);
  std::vector<Part> turns;
  for (std::uint32_t turn = 0; turn < 20; ++turn) {
    turns.push_back({turn, 1000});
    bench.serve(prompt_of(turns), turn * 600);
  }
  EXPECT_EQ(bench.router.fleet()[0].learner.capacity_tokens(), 1'000'000);
}

TEST_F(Learning, ExpectationsAreInTheEnginesOwnTokens) {
  const auto prompt = prompt_of({{1, 1000}});
  bench.router.finish(bench.start(prompt).ticket, Outcome::served, {.prompt_tokens = 2500}, bench.now);
  EXPECT_NEAR(bench.serve(prompt).expected_cached_tokens, 2500, 10);
}

}  // namespace
}  // namespace warmroute::core
