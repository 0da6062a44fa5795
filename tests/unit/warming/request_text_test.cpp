#include "warming/request_text.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace warmroute::warming {
namespace {

using prompt::Api;
using testing::HasSubstr;
using testing::Not;

std::vector<Block> blocks_in(Api api, const std::string& body) {
  const std::string padded = body + std::string(prompt::padding_bytes, ' ');
  return prompt::Reader().read(api, std::string_view(padded).substr(0, body.size())).blocks;
}

std::string rules() {
  std::string text;
  for (int rule = 0; rule < 200; ++rule) text += "R\\u00e8gle " + std::to_string(rule) + ": say \\\"\u00e9\\\"\\n";
  return text;
}

Block last_shared(Api api, const std::string& one, const std::string& other) {
  const auto blocks = blocks_in(api, one);
  return *(std::ranges::mismatch(blocks, blocks_in(api, other)).in1 - 1);
}

TEST(FoundRequest, KeepsTheSharedPartAndNotTheQuestion) {
  const std::vector<std::tuple<Api, std::string, std::string>> shapes{
      {Api::chat, R"("messages":[{"role":"system","content":")" + rules() + R"("},{"role":"user","content":")",
       R"("}])"},
      {Api::chat, R"("messages":[{"role":"user","content":[{"type":"text","text":")" + rules(), R"("}]}])"},
      {Api::completions, R"("prompt":")" + rules(), R"(")"},
      {Api::messages, R"("system":")" + rules() + R"(","messages":[{"role":"user","content":")", R"("}])"},
      {Api::responses, R"("instructions":")" + rules() + R"(","input":")", R"(")"}};
  for (const auto& [api, before, after] : shapes) {
    const std::string head = R"({"model":"m","cache_salt":"pepper","stream":true,"user":"ann",)" + before;
    const std::string body = head + "my secret question" + after + "}";
    const Block end = last_shared(api, body, head + "another one" + after + "}");

    const SharedRequest request = found_request(api, body, end);

    ASSERT_NE(request, nullptr) << before.substr(0, 50);
    EXPECT_EQ(request->prefix.back(), end);
    EXPECT_THAT(blocks_in(api, request->body), testing::Contains(end));
    EXPECT_THAT(request->body, testing::AllOf(HasSubstr("pepper"), HasSubstr("_tokens\":1"), Not(HasSubstr("secret")),
                                              Not(HasSubstr("stream")), Not(HasSubstr("ann"))));
  }
}

TEST(FoundRequest, KeepsOnlyWhatShapesThePrompt) {
  std::string bias;
  for (int token = 0; token < 30'000; ++token) bias += '"' + std::to_string(token) + "\":1,";
  const std::string tools = R"([{"type":"function","function":{"z":1,"a":2}}])";
  const std::string head = R"({"logit_bias":{)" + bias + R"("x":1},"session_params":{"id":"s"},"tools":)" + tools +
                           R"(,"messages":[{"role":"user","content":")" + rules();
  const std::string body = head + R"(one"}]})";

  const SharedRequest request = found_request(Api::chat, body, last_shared(Api::chat, body, head + R"(two"}]})"));

  ASSERT_NE(request, nullptr);
  EXPECT_THAT(request->body, testing::AllOf(HasSubstr(tools), Not(HasSubstr("logit_bias")), Not(HasSubstr("session"))));
}

TEST(FoundRequest, IsCutBetweenCharacters) {
  std::string text;
  for (int count = 0; count < 300; ++count) text += "\\ud83d\\ude00\u20ac\\\\u";
  const std::string body = R"({"prompt":")" + text + R"("})";
  for (const Block& end : blocks_in(Api::completions, body)) {
    const SharedRequest request = found_request(Api::completions, body, end);
    ASSERT_NE(request, nullptr);
    EXPECT_TRUE(declared_request(request->body)) << request->body;  // which takes only strict JSON
  }
}

TEST(FoundRequest, IsNullForABodyWithoutThatPrefix) {
  EXPECT_EQ(found_request(Api::completions, R"({"prompt":"hello"})", {.hash = 1, .end_bytes = 5}), nullptr);
  EXPECT_EQ(found_request(Api::chat, "[", {}), nullptr);
}

TEST(DeclaredRequest, ASystemTextAloneIsThePrefixOfRealRequests) {
  const auto request = declared_request(R"({"model":"m","system":"Be brief."})");

  ASSERT_TRUE(request);
  EXPECT_EQ((*request)->path, "/v1/messages");
  const std::string real = R"({"model":"m","system":"Be brief.","messages":[{"role":"user","content":"Hi"}]})";
  EXPECT_THAT(blocks_in(Api::messages, real), testing::Contains((*request)->prefix.back()));
}

TEST(DeclaredRequest, RefusesWhatHasNoPrompt) {
  const std::string deep = R"({"prompt":"a","x":)" + std::string(30'000, '[') + std::string(30'000, ']') + "}";
  for (const std::string body : {"", "[]", "{}", R"({"messages":[]})", R"({"messages":"hi"})", R"({"messages":[1]})",
                                 R"({"prompt":{}})", R"({"prompt":""})", "{\"prompt\":\"\xff\"}", deep.c_str()}) {
    EXPECT_FALSE(declared_request(body)) << body.substr(0, 40);
  }
}

const prompt::Models system_first{.named = {}, .unlisted = {.order = {.tools = TemplateOrder::Tools::after_system}}};
const std::string with_tools = R"({"tools":[{"name":"my secret tool"}],"tool_choice":"auto","messages":[)"
                               R"({"role":"system","content":")" +
                               rules() + R"("}]})";

std::vector<Block> blocks_with_system_first(const std::string& body) {
  const std::string padded = body + std::string(prompt::padding_bytes, ' ');
  return prompt::Reader().read(Api::chat, std::string_view(padded).substr(0, body.size()), {}, system_first).blocks;
}

TEST(FoundRequest, KeepsToolsOnlyIfTheyAreInThePrefix) {
  const auto blocks = blocks_with_system_first(with_tools);
  const auto to_system = found_request(Api::chat, with_tools, blocks.at(blocks.size() - 2), system_first);
  const auto to_tools = found_request(Api::chat, with_tools, blocks.back(), system_first);
  ASSERT_TRUE(to_system && to_tools);
  EXPECT_THAT(to_system->body, Not(HasSubstr("tool")));
  EXPECT_THAT(to_tools->body, HasSubstr("my secret tool"));
  EXPECT_EQ(to_tools->prefix, blocks);
}

TEST(DeclaredRequest, FollowsAnOrderThatIsLearnedLater) {
  const auto request = declared_request(with_tools);
  ASSERT_TRUE(request);
  EXPECT_NE((*request)->prefix, blocks_with_system_first(with_tools));
  EXPECT_EQ(reread(*request, system_first)->prefix, blocks_with_system_first(with_tools));
}

}  // namespace
}  // namespace warmroute::warming
