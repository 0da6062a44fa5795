#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <vector>

#include "tasks/meaning_matcher.hpp"
#include "tasks/ranking.hpp"
#include "tasks/word_matcher.hpp"

namespace warmroute::tasks {
namespace {

using State = core::Forecast::State;

std::vector<config::Task> two_tasks() {
  return {{.name = "code", .description = "debugging programs"}, {.name = "money", .description = "申请退款 invoices"}};
}

TEST(WordMatcher, ReadsInflectionsAndScriptsWithoutSpaces) {
  const WordMatcher matcher(two_tasks());
  EXPECT_EQ(matcher.match("Debugged PROGRAM hangs"), 0);
  EXPECT_EQ(matcher.match("我要申请退款"), 1);
  EXPECT_EQ(matcher.match("is it you? \xf0\xff"), std::nullopt);
}

TEST(WordMatcher, MatchesOnlyWhatIsPlain) {
  auto tasks = two_tasks();
  tasks[0].examples = {"Why does this not compile?", "Speed up my loop today", "Explain it"};
  tasks[1].examples = {"I was charged today", "Explain this"};
  const WordMatcher matcher(tasks);
  EXPECT_EQ(matcher.match("my invoice"), 1);
  EXPECT_EQ(matcher.match("it does not compile"), 0);
  EXPECT_EQ(matcher.match("the program has a slow loop"), 0);
  for (const char* doubtful : {"the program of the concert", "speed limits on the loop road", "the program today",
                               "debugging the program that charged this invoice", "explain", ""}) {
    EXPECT_EQ(matcher.match(doubtful), std::nullopt) << doubtful;
  }
}

TEST(MeaningMatcher, LearnsWhatTellsTasksApart) {
  auto tasks = two_tasks();
  tasks[0].examples = {"a", "b", "c"};
  tasks[1].examples = {"d", "e", "f"};
  // The first axis tells them apart. The second varies more, and leans to the first task by chance.
  std::vector<Embedding> embeddings{{1, 2, 0},   {1, 2, 0},   {1, 2, 0},   {1, -2, 0},
                                    {-1, -2, 0}, {-1, -2, 0}, {-1, -2, 0}, {-1, 2, 0}};
  embeddings.resize(MeaningMatcher::texts_to_embed(tasks).size(), {0, 0, 1});
  const MeaningMatcher matcher(tasks, embeddings);
  EXPECT_EQ(matcher.match({1, -1.5, 0}), 0);  // though nearer to the other's average
  EXPECT_EQ(matcher.match({-1, 1.5, 0}), 1);
  EXPECT_EQ(matcher.match({std::numeric_limits<float>::infinity(), 0, 0}), std::nullopt);
}

TEST(MeaningMatcher, LearnsHowSimilarUnrelatedTextsAre) {
  const auto tasks = two_tasks();
  std::vector<Embedding> embeddings(MeaningMatcher::texts_to_embed(tasks).size(), {0, 0, 1, 3});
  embeddings[0] = {1, 0, 0, 3};
  embeddings[1] = {0, 1, 0, 3};
  const MeaningMatcher matcher(tasks, embeddings);
  EXPECT_EQ(matcher.match({0, 2, 0, 6}), 1);
  EXPECT_EQ(matcher.match({-0.1, -0.1, 1, 3}), std::nullopt);  // though its cosine is near 0.9
  EXPECT_EQ(matcher.match({0, 0, 0, 0}), std::nullopt);
}

TEST(Ranking, FastestCountsDecoding) {
  std::vector<Offer> offers{{.model = "warm", .forecast = {.first_token_seconds = 0.1, .tokens_per_second = 20}},
                            {.model = "quick", .forecast = {.first_token_seconds = 1, .tokens_per_second = 100}}};
  rank(offers, config::Preference::fastest, {}, 5);
  EXPECT_EQ(offers.front().model, "warm");
  rank(offers, config::Preference::fastest, {}, 200);
  EXPECT_EQ(offers.front().model, "quick");
}

TEST(Ranking, ReadyModelsComeFirst) {
  std::vector<Offer> offers{{.model = "down", .forecast = {.state = State::down}},
                            {.model = "unserved"},
                            {.model = "ready", .forecast = {.state = State::ready}}};
  put_ready_first(offers);
  ASSERT_EQ(offers.size(), 2);
  EXPECT_EQ(offers.front().model, "ready");
}

}  // namespace
}  // namespace warmroute::tasks
