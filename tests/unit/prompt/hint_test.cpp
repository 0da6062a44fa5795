#include <gtest/gtest.h>

#include "support.hpp"

namespace warmroute::prompt {
namespace {

Hash hint(const std::string& members, std::string_view session = {}, Api api = Api::chat) {
  return shared_reader().read(api, Padded("{" + members + "}"), session).hint;
}

TEST(Hint, ComesFromTheKeyBeforeTheSession) {
  for (const Api api : {Api::chat, Api::completions, Api::other}) {
    EXPECT_EQ(hint(R"("prompt_cache_key":"\u0061")", "b", api), hint("", "a"));
  }
  EXPECT_NE(hint("", "a"), hint("", "b"));
  EXPECT_NE(hint("", "a"), 0);
}

TEST(Hint, AKeyThatIsNoTextIsNoHint) {
  for (const std::string key : {"null", "\"\"", "7", R"({"a":"b"})"}) {
    EXPECT_EQ(hint(R"("prompt_cache_key":)" + key), 0) << key;
    EXPECT_EQ(hint(R"("prompt_cache_key":)" + key, "a"), hint("", "a")) << key;
  }
}

TEST(Hint, HoldsForOneModel) { EXPECT_NE(hint(R"("model":"x")", "a"), hint(R"("model":"y")", "a")); }

TEST(Hint, IsNoPartOfThePrompt) {
  const auto message = user(repeat("word ", 200));
  EXPECT_TRUE(same_prompt(chat(message), chat(message, R"("prompt_cache_key":"a",)")));
}

}  // namespace
}  // namespace warmroute::prompt
