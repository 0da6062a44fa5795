#include "admin/history.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace warmroute::admin {
namespace {

pool::PoolStatus pool(const char* name, Duration age, std::uint64_t prompt_tokens) {
  pool::PoolStatus status{.name = name, .age = age};
  status.figures.measured.prompt_tokens = prompt_tokens;
  return status;
}

std::vector<int> tokens(const History& history, const char* range, const char* name = "") {
  const auto json = nlohmann::json::parse(history.json(range, name, Time()).value_or(""));
  std::vector<int> all;
  for (const auto& step : json["steps"]) all.push_back(step["measured"]["prompt_tokens"].get<int>());
  return all;
}

TEST(History, StepsHoldWhatWasAddedEvenWhenAPoolStartsAgain) {
  History history;
  history.add({pool("a", 5s, 100), pool("b", 5s, 1)}, Time() + 1s);
  history.add({pool("a", 6s, 150), pool("b", 6s, 3)}, Time() + 2s);
  history.add({pool("a", 1s, 20)}, Time() + 3s);
  EXPECT_EQ(tokens(history, "5m"), (std::vector{101, 52, 20}));
  EXPECT_EQ(tokens(history, "5m", "b"), (std::vector{1, 2}));
  EXPECT_EQ(tokens(history, "1h"), (std::vector{173}));
  EXPECT_FALSE(history.json("2h", "", Time()));
}

TEST(History, OldStepsAreDropped) {
  History history;
  for (unsigned second = 1; second <= 4500; ++second)
    history.add({pool("a", second * 1s, second)}, Time() + second * 1s);
  EXPECT_EQ(tokens(history, "5m"), std::vector(300, 1));
  EXPECT_EQ(tokens(history, "1h"), std::vector(240, 15));
}

}  // namespace
}  // namespace warmroute::admin
