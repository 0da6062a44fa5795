#include <gtest/gtest.h>

#include <set>

#include "support.hpp"

namespace warmroute::prompt {
namespace {

std::string parts(const std::string& list) { return R"({"role":"user","content":[)" + list + "]}"; }
std::string image(const std::string& url) { return R"({"type":"image_url","image_url":{"url":")" + url + R"("}})"; }
std::string tools(const std::string& function) { return R"("tools":[{"function":{)" + function + "}}],"; }

TEST(Chat, BlocksHold256BytesOfTextAndEndWithEachMessage) {
  const auto fingerprint = chat(user(repeat("a", 600)) + "," + user(repeat("b", 256)) + "," + user(""));
  std::vector<std::uint32_t> ends;
  for (const Block& block : fingerprint.blocks) ends.push_back(block.end_bytes);
  EXPECT_EQ(ends, (std::vector<std::uint32_t>{272, 528, 616, 888, 904}));
  EXPECT_EQ(fingerprint.size_bytes, 904);
  EXPECT_FALSE(fingerprint.token_ids);
}

TEST(Chat, ModelSaltAdapterAndOptionsChangeEveryBlockAndWeighNothing) {
  const auto plain = chat(user("hi"));
  std::set<Hash> hashes{plain.blocks.at(0).hash};
  for (const char* member :
       {R"("model":"a",)", R"("model":"b",)", R"("cache_salt":"a",)", R"("extra_key":"a",)", R"("lora_path":"a",)",
        R"("lora":[{"id":0}],)", R"("chat_template":"a",)", R"("reasoning_effort":"low",)",
        R"("chat_template_kwargs":{"think":true},)", R"("chat_template_kwargs":{"think":false},)"}) {
    const auto other = chat(user("hi"), member);
    EXPECT_TRUE(hashes.insert(other.blocks.at(0).hash).second) << member;
    EXPECT_EQ(other.size_bytes, plain.size_bytes) << member;
  }
}

TEST(Chat, EmptyOptionsEqualAbsentOnes) {
  EXPECT_TRUE(same_prompt(chat(user("hi")), chat(user("hi"), R"("tools":[],"cache_salt":null,"lora":[ ],)")));
}

TEST(Chat, EveryFieldOfAMessageCounts) {
  std::set<Hash> hashes;
  for (const std::string fields :
       {R"("role":"user")", R"("role":"narrator")", R"("content":"x")", R"("name":"x")", R"("tool_call_id":"x")",
        R"("reasoning_content":"x")", R"("refusal":"x")", R"("tool_calls":[{"id":"x"}])",
        R"("tool_calls":[{"function":{"name":"x"}}])", R"("tool_calls":[{"function":{"arguments":"x"}}])",
        R"("tool_calls":[{"function":{"arguments":{"x":1}}}])", R"("function_call":{"name":"y"})",
        R"("content":[{"type":"new","new":"x"}])", R"("content":[{"type":"new","new":"y"}])", R"("content":"xy")",
        R"("content":[{"type":"text","text":"x"},{"type":"text","text":"y"}])"}) {
    const std::string role = fields.starts_with(R"("role")") ? "" : R"("role":"assistant",)";
    const auto fingerprint = chat("{" + role + fields + "}");
    EXPECT_TRUE(hashes.insert(fingerprint.blocks.at(0).hash).second) << fields;
  }
}

TEST(Chat, ToolsComeFirstAndEndABlock) {
  const std::string search = tools(R"("name":"search","description":")" + repeat("d", 300) + "\"");
  const auto first = chat(user("one"), search);
  EXPECT_EQ(shared_blocks(first, chat(user("two"), search)), first.blocks.size() - 1);
  EXPECT_NEAR(first.blocks.at(first.blocks.size() - 2).end_bytes, search.size(), 20);
  EXPECT_EQ(shared_blocks(first, chat(user("one"))), 0);
}

TEST(Chat, KeyOrderAndNestingInsideToolsMatter) {
  const auto with = [](const std::string& function) { return chat(user("hi"), tools(function)); };
  EXPECT_EQ(shared_blocks(with(R"("a":1,"b":2)"), with(R"("b":2,"a":1)")), 0);
  EXPECT_EQ(shared_blocks(with(R"("a":{"b":2},"c":3)"), with(R"("a":{"b":2,"c":3})")), 0);
  EXPECT_EQ(shared_blocks(with(R"("enum":[1,2])"), with(R"("enum":[12])")), 0);
}

TEST(Chat, AToolParameterNamedLikeACacheMarkerCounts) {
  EXPECT_FALSE(same_prompt(chat(user("hi"), tools(R"("parameters":{"properties":{"cache_control":{}}})")),
                           chat(user("hi"), tools(R"("parameters":{"properties":{}})"))));
}

TEST(Chat, MediaIsOneBlockAtAFlatCost) {
  const auto fingerprint = chat(parts(R"({"type":"text","text":"look"},)" + image(repeat("QUJD", 1'250'000))));
  ASSERT_EQ(fingerprint.blocks.size(), 2);
  EXPECT_EQ(fingerprint.blocks[1].end_bytes - fingerprint.blocks[0].end_bytes, 1000 * nominal_bytes_per_token);
  EXPECT_EQ(chat(parts(R"({"image_url":"u"})")).size_bytes, chat(parts(image("u"))).size_bytes);
}

TEST(Chat, MediaDiffersByItsLastByte) {
  const auto with = [](const std::string& end) {
    return chat(parts(R"({"type":"text","text":"look"},)" + image(repeat("u", 5000) + end)));
  };
  EXPECT_EQ(shared_blocks(with("1"), with("2")), 1);
  EXPECT_TRUE(same_prompt(with("1"), with("1")));
}

TEST(Chat, TheLastOfDuplicateKeysWins) {
  const auto doubled = read(Api::chat, R"({"model":"a","messages":[{"content":"old"}],"stream":true,"mod\u0065l":"b",
      "messages":[{"role":"x","content":"old","role":"user","c\u006fntent":"new"}],"stream":null})");
  EXPECT_EQ(doubled.model, "b");
  EXPECT_FALSE(doubled.stream);
  EXPECT_TRUE(same_prompt(doubled, chat(user("new"), R"("model":"b",)")));
  EXPECT_TRUE(same_prompt(chat(parts(R"({"image_url":"a","image_url":"b"})")), chat(parts(R"({"image_url":"b"})"))));
}

TEST(Chat, WhatOnlyPythonAcceptsLosesNothing) {
  const std::string odd = R"("temperature":NaN,"top_p":-Infinity,"seed":123456789012345678901234,"user":"\ud800",)";
  EXPECT_TRUE(same_prompt(chat(user("hi"), odd), chat(user("hi"))));
  EXPECT_FALSE(chat(user("hi"), tools(R"("max":NaN,"\udc00":1)")).blocks.empty());
  EXPECT_TRUE(same_prompt(read(Api::chat, "\xEF\xBB\xBF{\"messages\":[" + user("hi") + "]}"), chat(user("hi"))));
}

TEST(Chat, TextBeforeALoneSurrogateKeepsItsBlocks) {
  const std::string text = repeat(R"(a\n\t\b\f\r\"\\\/\u0041\u00e9\u4e16\ud83d\ude00)", 100);
  const auto whole = chat(user(text + R"(\ud83d\ude00)"));
  ASSERT_GT(whole.blocks.size(), 5);
  EXPECT_EQ(shared_blocks(whole, chat(user(text + R"(\ud83d)"))), whole.blocks.size() - 1);
}

TEST(Chat, AHugeMessageMakesFewBlocksAndKeepsItsPrefix) {
  const auto huge = chat(user(std::string(std::size_t{64} << 20U, 'a')));
  const auto shorter = chat(user(std::string(std::size_t{3} << 20U, 'a')));
  EXPECT_LT(huge.blocks.size(), 20'000);
  EXPECT_EQ(huge.size_bytes, (64U << 20U) + 16);
  EXPECT_GE(shared_blocks(huge, shorter), shorter.blocks.size() - 1);
}

TEST(Chat, AMillionTinyMessagesMakeFewBlocksAndAllCount) {
  const std::string many = repeat(user("a") + ",", 1'000'000);
  const auto first = chat(many + user("x"), R"("model":"m",)");
  EXPECT_LT(first.blocks.size(), 30'000);
  EXPECT_TRUE(well_formed(first));
  EXPECT_GE(first.size_bytes, 17'000'000);
  const auto second = read(Api::chat, R"({"messages":[)" + many + user("y") + R"(],"model":"m"})");
  EXPECT_EQ(shared_blocks(first, second), first.blocks.size() - 1);
}

TEST(Chat, CountlessMediaPartsMakeFewBlocks) {
  const auto fingerprint = chat(parts(repeat(R"({"file":1},)", 400'000) + "null"));
  EXPECT_LT(fingerprint.blocks.size(), 40'000);
  EXPECT_TRUE(well_formed(fingerprint));
}

}  // namespace
}  // namespace warmroute::prompt
