#include <gtest/gtest.h>

#include <string>

#include "wire/reply_reader.hpp"

namespace warmroute::wire {
namespace {

std::string generated(const std::string& text, const std::string& finish, const std::string& more = "") {
  return R"({"text":")" + text + R"(","meta_info":{"id":"a","finish_reason":)" + finish +
         R"(,"prompt_tokens":10,"completion_tokens":1,"cached_tokens":4})" + more + "}";
}

void send(ReplyReader& reader, const std::string& data) { reader.read_events("data: " + data + "\n\n"); }

TEST(NativeReply, SglangTellsItsCountsAndWhyItStopped) {
  ReplyReader reader;
  send(reader, generated("", "null"));
  EXPECT_FALSE(reader.saw_token() || reader.saw_content() || reader.is_foreign());
  send(reader, generated("a", "null"));
  EXPECT_TRUE(reader.saw_token());
  EXPECT_FALSE(reader.saw_finish());
  send(reader, generated("ab", R"({"type":"length","length":2})"));
  EXPECT_TRUE(reader.saw_finish());
  EXPECT_EQ(reader.usage(), (Usage{.prompt_tokens = 10, .cached_tokens = 4, .output_tokens = 1, .prefill_time = {}}));
}

TEST(NativeReply, ABatchIsAddedUpOrElseUnknown) {
  ReplyReader whole;
  whole.read_body("[" + generated("a", "null") + "," + generated("b", "null") + "]");
  EXPECT_EQ(whole.usage(), (Usage{.prompt_tokens = 20, .cached_tokens = 8, .output_tokens = 2, .prefill_time = {}}));
  ReplyReader stream;
  send(stream, generated("a", "null", R"(,"index":0)"));
  send(stream, generated("b", "null", R"(,"index":1)"));
  EXPECT_FALSE(stream.usage().prompt_tokens);
}

TEST(NativeReply, TokenIdsAreOutput) {
  ReplyReader reader;
  send(reader, R"({"choices":[{"index":0,"delta":{"role":"assistant"},"token_ids":null}]})");
  EXPECT_FALSE(reader.saw_token() || reader.saw_content());
  send(reader, R"({"choices":[{"index":0,"finish_reason":null,"token_ids":[5]}]})");
  EXPECT_TRUE(reader.saw_token() && reader.saw_content());
}

TEST(NativeReply, LlamaCppEndsWithAFlag) {
  ReplyReader reader(stop_flag);
  send(reader, R"({"content":"true","stop":false})");
  send(reader, R"({"content":"\"stop\":true","stop":false})");
  EXPECT_FALSE(reader.saw_end() || reader.is_foreign());
  send(reader,
       R"({"content":"","stop":true,"generation_settings":{"stop":["a"]},"timings":{"cache_n":3,"prompt_n":1}})");
  EXPECT_TRUE(reader.saw_end());
  EXPECT_EQ(reader.usage().prompt_tokens, 4);
}

TEST(NativeReply, OllamaSendsLines) {
  for (const std::string token : {R"("response":"a")", R"("message":{"role":"assistant","thinking":"a"})"}) {
    ReplyReader reader(done_line);
    reader.read_lines("{" + token + ",\"done\":false}\n{" + token + ",\"done\":false}\n");
    EXPECT_TRUE(reader.saw_token() && reader.saw_content()) << token;
    EXPECT_FALSE(reader.saw_end());
    reader.read_lines(R"({"done":true,"prompt_eval_count":9,"prompt_eval_duration":5000000000,"eval_count":2})");
    EXPECT_TRUE(reader.saw_end());
    EXPECT_EQ(reader.usage(), (Usage{.prompt_tokens = 9, .cached_tokens = {}, .output_tokens = 2, .prefill_time = 5s}));
  }
}

TEST(NativeReply, LoadingAModelIsNoSilence) {
  ReplyReader reader(done_line);
  reader.read_body(R"({"response":"","done":true,"done_reason":"load"})");
  EXPECT_FALSE(reader.generated_nothing());
}

}  // namespace
}  // namespace warmroute::wire
