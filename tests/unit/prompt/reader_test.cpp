#include <gtest/gtest.h>

#include "support.hpp"

namespace warmroute::prompt {
namespace {

std::string ids(int count, const std::string& separator = ",") {
  std::string list = "[0";
  for (int id = 1; id < count; ++id) list += separator + std::to_string(id * 977);
  return list + "]";
}

Hash head(Api api, const std::string& body, std::uint32_t characters) {
  return shared_reader().head_hash(api, Padded(body), characters);
}

TEST(Reader, OtherApisGiveOnlyModelStreamAndSize) {
  const std::string body = R"({"messages":[{"model":"no"}],"stream" : true ,"model":"m"})";
  const auto fingerprint = read(Api::other, body);
  EXPECT_EQ(fingerprint.model, "m");
  EXPECT_TRUE(fingerprint.stream);
  EXPECT_TRUE(fingerprint.blocks.empty());
  EXPECT_EQ(fingerprint.size_bytes, body.size());
}

TEST(Reader, AnUnreadablePromptKeepsItsModelAndTakesTheBodysSize) {
  for (const std::string rest :
       {R"("x":1})", R"("messages":"hi","prompt":7})", R"("messages":[],"prompt":[]})",
        R"("messages":["hi"],"prompt":[1,"a"]})", R"("messages":[{"a":1} {}],"prompt":[1,-2]})",
        R"("messages":[{}],"prompt":"a"}{})", R"("messages":[{}],"prompt":"a",})"}) {
    for (const Api api : {Api::chat, Api::completions}) {
      const std::string body = R"({"model":"m",)" + rest;
      const auto fingerprint = read(api, body);
      EXPECT_EQ(fingerprint.model, "m") << body;
      EXPECT_TRUE(fingerprint.blocks.empty()) << body;
      EXPECT_EQ(fingerprint.size_bytes, body.size()) << body;
      EXPECT_FALSE(fingerprint.token_ids) << body;
    }
  }
}

TEST(Reader, InvalidUtf8LosesNeitherTheModelNorThePrompt) {
  const auto fingerprint = read(Api::completions, "{\"prompt\":\"\xFF\",\"model\":\"m\"}");
  EXPECT_EQ(fingerprint.model, "m");
  EXPECT_EQ(fingerprint.blocks.size(), 1);
}

TEST(Reader, WhatIsNotAJsonObjectGivesOnlyItsSize) {
  for (const std::string_view body : {"", " ", "[]", "7", "{", "--boundary", R"({"model":7})"}) {
    completion(R"("an earlier body","model":"earlier")");
    const auto fingerprint = read(Api::completions, body);
    EXPECT_EQ(fingerprint.model, "") << body;
    EXPECT_TRUE(fingerprint.blocks.empty()) << body;
    EXPECT_EQ(fingerprint.size_bytes, body.size()) << body;
  }
}

TEST(Reader, PaddingCannotCompleteABody) {
  EXPECT_TRUE(shared_reader().read(Api::completions, Padded(R"({"prompt":"a","x":{})", '}')).blocks.empty());
  EXPECT_TRUE(shared_reader().read(Api::chat, Padded(R"({"messages":[{})", ',')).blocks.empty());
}

TEST(Reader, DeepNestingIsReadWithoutRecursion) {
  const std::string deep = repeat(R"([{"a":)", 200'000) + "null" + repeat("}]", 200'000);
  EXPECT_TRUE(same_prompt(chat(user("hi"), R"("metadata":)" + deep + ","), chat(user("hi"))));
  EXPECT_GT(chat(user("hi"), R"("tools":)" + deep + ",").size_bytes, 1'000'000);
}

TEST(Reader, AHugeModelNameIsNotCopiedWhole) {
  EXPECT_EQ(chat(user("hi"), R"("model":")" + repeat("m", 100'000) + "\",").model.size(), 4096);
}

TEST(Completions, TextMakesFullBlocksAndAClosingOne) {
  const auto fingerprint = completion('"' + repeat("a", 600) + '"');
  ASSERT_EQ(fingerprint.blocks.size(), 3);
  EXPECT_EQ(fingerprint.blocks[1].end_bytes, 512);
  EXPECT_EQ(fingerprint.size_bytes, 600);
  EXPECT_FALSE(fingerprint.token_ids);
  EXPECT_EQ(shared_blocks(fingerprint, completion('"' + repeat("a", 900) + '"')), 2);
}

TEST(Completions, TokenIdsGo64ToABlock) {
  const auto fingerprint = completion(ids(150));
  ASSERT_EQ(fingerprint.blocks.size(), 3);
  EXPECT_EQ(fingerprint.blocks[0].end_bytes, 64 * nominal_bytes_per_token);
  EXPECT_EQ(fingerprint.size_bytes, 150 * nominal_bytes_per_token);
  EXPECT_TRUE(fingerprint.token_ids);
  EXPECT_TRUE(same_prompt(fingerprint, completion(ids(150, " ,\n ") + " ")));
  EXPECT_EQ(shared_blocks(fingerprint, completion(ids(300))), 2);
  EXPECT_EQ(shared_blocks(completion("[1633771873]"), completion(R"("aaaa")")), 0);  // the same four bytes
}

TEST(Completions, ABatchHasTheBlocksOfItsFirstPromptAndTheSizeOfAll) {
  const auto texts = completion(R"(["one","three"])");
  EXPECT_EQ(texts.blocks, completion(R"("one")").blocks);
  EXPECT_EQ(texts.size_bytes, 8);
  const auto tokens = completion("[" + ids(70) + "," + ids(30) + "]");
  EXPECT_EQ(tokens.blocks, completion(ids(70)).blocks);
  EXPECT_EQ(tokens.size_bytes, 100 * nominal_bytes_per_token);
}

TEST(HeadHash, CountsCharactersAcrossMessages) {
  const std::string a = R"({"seed":1,"messages":[{"content":"\u00e9世"},{"content":[{"text":"😀xa"}]}]})";
  const std::string b = R"({"messages":[{"content":"é世"},{"content":"😀xb"}]})";
  EXPECT_EQ(head(Api::chat, a, 4), head(Api::chat, b, 4));
  EXPECT_NE(head(Api::chat, a, 5), head(Api::chat, b, 5));
  EXPECT_EQ(head(Api::chat, a, 3), head(Api::completions, R"({"prompt":"é世😀"})", 4096));
}

TEST(HeadHash, CountsTokenIds) {
  EXPECT_EQ(head(Api::completions, R"({"prompt":[1,2,3]})", 2), head(Api::completions, R"({"prompt":[[1, 2, 4]]})", 2));
  EXPECT_NE(head(Api::completions, R"({"prompt":[1,2,3]})", 3), head(Api::completions, R"({"prompt":[1,2,4]})", 3));
}

TEST(HeadHash, FallsBackToLeadingBytes) {
  EXPECT_EQ(head(Api::chat, "not json", 3), hash_bytes("not"));
  EXPECT_EQ(head(Api::other, R"({"input":"a"})", 4096), hash_bytes(R"({"input":"a"})"));
}

}  // namespace
}  // namespace warmroute::prompt
