#include "wire/prompt_tokens.hpp"

#include <gmock/gmock.h>

#include <array>
#include <nlohmann/json.hpp>

namespace warmroute::wire {
namespace {

using nlohmann::json;
using testing::ElementsAre;

TEST(PromptTokens, IdsAreFoundInEachRoutesBody) {
  for (const char* body : {R"({"prompt":[1,2]})", R"({"prompt":[[1,2],[3]]})", R"({"input_ids":[1,2]})",
                           R"({"input_ids":[[1,2]]})", R"({"token_ids":[ 1 , 2 ]})"}) {
    EXPECT_THAT(read_prompt_scope(body).ids, ElementsAre(1, 2)) << body;
  }
  for (const char* body : {"", "[1]", R"({"prompt":"a"})", R"({"prompt":[1,-2]})", R"({"prompt":[1,2.5]})",
                           R"({"prompt":[1,]})", R"({"prompt":[]})", R"({"prompt":[4294967296]})"}) {
    EXPECT_THAT(read_prompt_scope(body).ids, ElementsAre()) << body;
  }
}

TEST(PromptTokens, TheScopeIsThatOfABatchsFirstPrompt) {
  const PromptScope scope = read_prompt_scope(R"({"cache_salt":["a","b"],"lora_path":"l","truncate_prompt_tokens":9})");
  EXPECT_EQ(std::tie(scope.salt, scope.adapter, scope.tokens_max), std::tuple("a", "l", 9U));
  EXPECT_GT(read_prompt_scope(R"({"truncate_prompt_tokens":-1})").tokens_max, 1U << 30U);
}

TEST(PromptTokens, TokenizeIsToldWhatTheRouteWouldDo) {
  constexpr std::string_view body = R"({"messages":[],"stream":true,"stream_options":{},"add_generation_prompt":false,
      "reasoning_effort":"none","documents":[1],"chat_template_kwargs":{"a":1}})";
  constexpr auto left_out = std::to_array<std::string_view>({"add_generation_prompt"});
  EXPECT_EQ(json::parse(tokenize_request(body, PromptForm::chat, {.left_out = left_out})),
            json::parse(R"({"messages":[],"reasoning_effort":"none","documents":[1],"chat_template_kwargs":{"a":1}})"));
  constexpr auto arguments = std::to_array<std::string_view>({"documents", "reasoning_effort"});
  EXPECT_EQ(json::parse(tokenize_request(body, PromptForm::chat, {.template_arguments = arguments})),
            json::parse(R"({"messages":[],"add_generation_prompt":false,"chat_template_kwargs":
                {"a":1,"documents":[1],"reasoning_effort":"none","enable_thinking":false}})"));
}

TEST(PromptTokens, APlainTextIsAskedForAlone) {
  for (const char* body : {R"({"prompt":"a","stream":true})", R"({"prompt":["a","b"]})", R"({"text":["a"]})"}) {
    EXPECT_EQ(tokenize_request(body, PromptForm::plain, {}), R"({"prompt":"a"})") << body;
  }
  EXPECT_EQ(tokenize_request(R"({"messages":[]})", PromptForm::messages, {}), "");
}

TEST(PromptTokens, AnOpeningIsAllBeforeTheFirstTurn) {
  const std::string user = R"({"role":"user","content":"~"})";
  EXPECT_EQ(opening_request(R"({"messages":[{"role":"system"},{"role":"user"}]})", PromptForm::chat),
            R"({"messages":[{"role":"system"},)" + user + "]}");
  EXPECT_EQ(opening_request(R"({"tools":[1],"messages":[{"role":"user"}]})", PromptForm::chat),
            R"({"messages":[)" + user + R"(],"tools":[1]})");
  EXPECT_EQ(opening_request(R"({"instructions":"a","input":"b"})", PromptForm::responses),
            R"({"input":[)" + user + R"(],"instructions":"a"})");
  EXPECT_EQ(opening_request(R"({"messages":[{"role":"user"}]})", PromptForm::messages), "");
  EXPECT_EQ(opening_request(R"({"messages":[{"role":"system"}]})", PromptForm::chat), "");
}

}  // namespace
}  // namespace warmroute::wire
