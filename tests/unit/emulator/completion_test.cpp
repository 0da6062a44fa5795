#include "lab/emulator/completion.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "lab/emulator/reply.hpp"

namespace warmroute::emulator {
namespace {

using testing::HasSubstr;

const Settings settings{.models = {"one", "two"}, .engine = {.cache_tokens = 1000, .page_tokens = 1}};

Completion accepted(Api api, std::string_view body) {
  auto completion = read_completion(api, body, settings);
  EXPECT_TRUE(completion) << completion.error().message;
  return *completion;
}

sim::Job chat(std::string_view messages, std::string_view more_fields = "") {
  return accepted(Api::chat, fmt::format(R"({{"messages":[{}]{}}})", messages, more_fields)).job;
}

std::ptrdiff_t shared_tokens(const sim::Job& a, const sim::Job& b) {
  return std::ranges::mismatch(a.chunks, b.chunks).in1 - a.chunks.begin();
}

constexpr std::string_view question = R"({"role":"user","content":"how far is it"})";

TEST(Completion, AWordIsATokenAndALongWordIsSeveral) {
  EXPECT_EQ(accepted(Api::text, R"({"prompt":"a 12345678  b "})").job.prompt_tokens, 3);
  EXPECT_EQ(accepted(Api::text, R"({"prompt":["12345678901234567"]})").job.prompt_tokens, 3);
  EXPECT_EQ(accepted(Api::text, R"({"prompt":[5,6,7,8]})").job.prompt_tokens, 4);
  EXPECT_EQ(accepted(Api::text, R"({"prompt":[[5,6]]})").job.prompt_tokens, 2);
}

TEST(Completion, AnEchoedAnswerExtendsTheEarlierSequence) {
  const Completion first = accepted(Api::chat, fmt::format(R"({{"messages":[{}],"max_tokens":30}})", question));
  const sim::Job next = chat(fmt::format(R"({0},{{"role":"assistant","content":"{1}"}},{0})", question, first.output));
  EXPECT_EQ(shared_tokens(first.job, next), first.job.prompt_tokens + 30);
}

TEST(Completion, ModelSaltAndToolsChangeThePromptFromItsStart) {
  for (const char* field : {R"(,"model":"two")", R"(,"cache_salt":"x")", R"(,"tools":[{"type":"function"}])"}) {
    EXPECT_EQ(shared_tokens(chat(question), chat(question, field)), 0) << field;
  }
}

TEST(Completion, SamplingEscapesAndPartsDoNotChangeThePrompt) {
  const sim::Job other = chat(R"({"content":[{"type":"text","text":"how f\u0061r is it"}],"role":"user"})",
                              R"(,"temperature":0.5,"tools":[],"stream":null)");
  EXPECT_EQ(chat(question).chunks, other.chunks);
}

TEST(Completion, MediaCostsTheSameWhateverItsSize) {
  const auto with_image = [](const std::string& url) {
    return chat(fmt::format(R"({{"role":"user","content":[{{"image_url":{{"url":"{}"}}}}]}})", url));
  };
  const sim::Job large = with_image(std::string(100'000, 'a'));
  EXPECT_EQ(large.prompt_tokens, 2 + 256);
  EXPECT_EQ(shared_tokens(large, with_image("b")), 1);
}

TEST(Completion, AnAnswerEndsWhereTheContextDoes) {
  EXPECT_EQ(accepted(Api::text, R"({"prompt":"a b c","max_tokens":1000})").job.output_tokens, 997);
}

TEST(Completion, RefusalsNameTheCause) {
  const std::vector<std::tuple<Api, std::string_view, std::string_view>> cases{
      {Api::chat, "", "JSON object"},
      {Api::chat, "[]", "JSON object"},
      {Api::chat, R"({"messages":[]})", "`messages`"},
      {Api::chat, R"({"messages":[7]})", "`role`"},
      {Api::chat, R"({"messages":[{"role":"user","content":[{"text":7}]}]})", "`content`"},
      {Api::text, "{}", "`prompt`"},
      {Api::text, R"({"prompt":" "})", "empty"},
      {Api::text, R"({"prompt":["a","b"]})", "batches"},
      {Api::text, R"({"prompt":"a","model":"three"})", "one, two"},
      {Api::text, R"({"prompt":"a","max_tokens":0})", "`max_tokens`"},
      {Api::text, R"({"prompt":"a","n":2})", "`n`"},
      {Api::text, R"({"prompt":"a","stream_options":{}})", "`stream`"},
      {Api::text, R"({"prompt":"a","max_tokens":1001})", "--cache-tokens"},
      {Api::text, R"({"prompt":"a","cache_salt":""})", "`cache_salt`"},
      {Api::text, R"({"prompt":"a","cache_salt":"a/b"})", "`cache_salt`"},
      {Api::text, R"({"prompt":"a","max_tokens":18446744073709551615})", "--cache-tokens"},
  };
  for (const auto& [api, body, cause] : cases) {
    const auto completion = read_completion(api, body, settings);
    ASSERT_FALSE(completion) << body;
    EXPECT_THAT(completion.error().message, HasSubstr(cause)) << body;
  }
}

TEST(Reply, AStreamIsTheSameHoweverItsTokensAreGrouped) {
  const Completion completion = accepted(Api::text, R"({"prompt":"a","max_tokens":9,"stream":true})");
  std::string at_once;
  Reply(completion, 1, 0).append_events(at_once, 9, 0);
  std::string in_groups;
  Reply reply(completion, 1, 0);
  for (const std::uint32_t tokens : {1, 1, 4, 9, 9}) reply.append_events(in_groups, tokens, 0);
  EXPECT_EQ(in_groups, at_once);
  EXPECT_THAT(at_once, testing::ContainsRegex("\"length\"[^\n]*\n\ndata: .DONE.\n\n$"));
}

}  // namespace
}  // namespace warmroute::emulator
