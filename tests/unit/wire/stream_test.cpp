#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "base/random.hpp"
#include "wire/reply_reader.hpp"
#include "wire/sse.hpp"

namespace warmroute::wire {
namespace {

ReplyReader after(std::initializer_list<std::string> payloads) {
  ReplyReader reader;
  for (const std::string& data : payloads) reader.read_events("data: " + data + "\n\n");
  return reader;
}

std::string delta(const std::string& fields) { return R"({"choices":[{"delta":{)" + fields + R"(}}],"usage":null})"; }
std::string token() { return delta(R"("content":"a")"); }

Usage usage_of_body(std::string_view body) {
  ReplyReader reader;
  reader.read_body(body);
  return reader.usage();
}

TEST(Sse, EventsEndAtABlankLineOfAnyForm) {
  for (const std::string end : {"\n\n", "\r\n\r\n", "\r\r", "\n\r\n", "\r\n\n"}) {
    const std::string event = "data: a" + end;
    EXPECT_EQ(complete_events_end(event + event), 2 * event.size());
    for (const char* partial : {"d", "data: b\n", "data: b\r", "data: b\r\n", "data: b\r\n\r", "data: b\r\ndata: c"}) {
      EXPECT_EQ(complete_events_end(event + partial), event.size());
      EXPECT_EQ(complete_events_end(partial), 0);
    }
  }
  EXPECT_EQ(complete_events_end(""), 0);
}

TEST(Sse, DataSkipsCommentsAndJoinsLines) {
  std::vector<std::string> all;
  for (EventData events(
           ": hi\n\nevent: x\r\ndata: a\r\n\r\ndata:b\rdata:  c\r\rdata\ndata: d\n\ndatum: e\n\ndata: cut\n");
       const auto data = events.next();) {
    all.emplace_back(*data);
  }
  EXPECT_EQ(all, (std::vector<std::string>{"a", "b\n c", "\nd"}));
}

TEST(ReplyReader, OpeningEventsAreNotTokens) {
  auto reader = after({delta(R"("role":"assistant","content":"","tool_calls":[],"reasoning_content":null)"),
                       R"({"choices":[{"text":"","finish_reason":null}]})",
                       R"({"type":"response.created","response":{"error":null,"text":{"type":"text"}}})"});
  reader.read_events(": keep-alive\n\n");
  EXPECT_FALSE(reader.saw_token());
  EXPECT_FALSE(reader.saw_error());
  EXPECT_FALSE(reader.saw_end());
}

TEST(ReplyReader, AnyOutputOrFinishReasonIsAToken) {
  for (const std::string& data : std::vector<std::string>{
           token(), delta(R"("content":"\"")"), delta(R"("reasoning":" ")"), delta(R"("reasoning_content":"a")"),
           delta(R"("tool_calls":[{"index":0}])"), R"({"choices":[{"text":"a"}]})",
           R"({"choices": [{"delta": {}, "finish_reason": "stop"}]})", R"({"delta":"a"})",
           R"({"delta":{"text":"a"}})"}) {
    EXPECT_TRUE(after({data}).saw_token()) << data;
  }
}

TEST(ReplyReader, SeesErrorsAndTheEnd) {
  for (const char* data : {R"({"error":{"message":"x"}})", R"({"error":"x"})", R"({"object":"error","code":500})",
                           R"({"type":"response.failed","response":{"error":{}}})"}) {
    EXPECT_TRUE(after({data}).saw_error()) << data;
    EXPECT_TRUE(after({token(), data}).saw_error()) << data;
  }
  auto reader = after({token()});
  reader.read_events("error: {\"code\":500}\n\ndata: [DONE]\n\n");
  EXPECT_TRUE(reader.saw_error());
  EXPECT_TRUE(reader.saw_end());
}

TEST(ReplyReader, OutputCannotPoseAsUsageErrorOrEnd) {
  const std::string arguments = R"({"usage":{"prompt_tokens":9},"error":{}})";
  const auto reader = after({token(), delta(R"("content":"\\\"}}],\"usage\":{\"prompt_tokens\":9}\n\nerror: [DONE]")"),
                             delta(R"("tool_calls":[{"function":{"arguments":)" + arguments + "}}]")});
  EXPECT_EQ(reader.usage(), Usage{.output_events = 3});
  EXPECT_FALSE(reader.saw_error());
  EXPECT_FALSE(reader.saw_end());
}

TEST(ReplyReader, ReadsEachEnginesUsageFromEventsAndBodies) {
  const std::vector<std::pair<std::string, Usage>> cases{
      {R"({"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":0}}})", {9, 0, 2}},
      {R"({"usage":{"prompt_tokens":9,"prompt_tokens_details":null}})", {9}},
      {R"({"usage":{"prompt_tokens":9,"prompt_tokens_details":{"cached_tokens":null}}})", {9}},
      {R"({"timings":{"cache_n":7,"prompt_n":2,"prompt_ms":1.25e1,"predicted_n":3}})", {9, 7, 3, 12500us}},
      {R"({"timings":{"prompt_n":2}})", {}},
      {R"({"response":{"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":7},"output_tokens":1}}})",
       {9, 7, 1}},
      {R"({"usage":{"input_tokens":1,"cache_read_input_tokens":6,"cache_creation_input_tokens":2}})", {9, 6}},
      {R"({"usage":{"prompt_tokens":-1,"completion_tokens":1e30,"input_tokens":NaN,"output_tokens":"3"}})", {}},
  };
  for (const auto& [reply, usage] : cases) {
    Usage streamed = usage;
    streamed.output_events = usage.output_tokens ? 0 : 1;
    EXPECT_EQ(after({token(), reply}).usage(), streamed) << reply;
    EXPECT_EQ(usage_of_body(reply), usage) << reply;
  }
}

TEST(ReplyReader, CountsOutputEventsHoweverTheyAreBatched) {
  for (const std::string end : {"\n\n", "\r\n\r\n"}) {
    std::vector<std::string> events(30, "data: " + token() + end);
    events.front() = "data: " + delta(R"("role":"assistant")") + end;
    events[7] = ": keep-alive" + end;
    events[12] = "data: " + delta(R"("content":"an error, data: x")") + end;
    events.back() = "data: [DONE]" + end;
    for (std::size_t batch = 1; batch <= events.size(); ++batch) {
      ReplyReader reader;
      std::string piece;
      for (std::size_t index = 0; index < events.size(); ++index) {
        piece += events[index];
        if ((index + 1) % batch == 0) reader.read_events(std::exchange(piece, ""));
      }
      reader.read_events(piece);
      EXPECT_EQ(reader.usage(), Usage{.output_events = 27}) << batch;
    }
  }
}

TEST(ReplyReader, LaterEventsAddToEarlierUsage) {
  const auto reader =
      after({R"({"message":{"usage":{"input_tokens":2,"cache_read_input_tokens":7,"output_tokens":0}}})",
             R"({"delta":{"text":"a"}})", R"({"usage":{"output_tokens":5}})"});
  EXPECT_EQ(reader.usage(), (Usage{9, 7, 5}));
}

TEST(ReplyReader, ABodyMayBeCutAnywhere) {
  const std::string body = R"({"id":"\\","choices":[{"message":{"content":"\\\"}}],\"usage\":{\\\\",
      "usage":{"prompt_tokens":1}}}], "usage" : {"prompt_tokens" : 1234 , "completion_tokens":56,
      "prompt_tokens_details":{"cached_tokens":789}},"x":{"a":{"b":{"c":{"d":{"usage":{"prompt_tokens":2}}}}}},
      "data":[1.5,{"usage":{"prompt_tokens":3}}]})";
  Random random(1);
  for (std::uint64_t round = 0; round < 500; ++round) {
    ReplyReader reader;
    for (std::string_view rest = body; !rest.empty();) {
      const std::string_view piece = rest.substr(0, random.below(2 + (round % 40)));
      reader.read_body(piece);
      rest.remove_prefix(piece.size());
    }
    ASSERT_EQ(reader.usage(), (Usage{1234, 789, 56})) << "round " << round;
  }
}

TEST(ReplyReader, FindsUsageBetweenHugeMembers) {
  const std::string huge(10'000'000, 'a');
  EXPECT_EQ(usage_of_body(R"({"text":")" + huge + R"(","usage":{"prompt_tokens":9},")" + huge + R"(":1})"), Usage{9});
  EXPECT_LE(sizeof(ReplyReader), 80);
}

TEST(ReplyReader, AGarbledEventSpoilsNoLaterOne) {
  const std::vector<std::string> pieces{"{", "}", "[", "]", ":", ",", "\"", "\\", "1", R"("usage":)", R"("message":{)"};
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string garbled;
    for (auto left = random.below(40); left > 0; --left) garbled += pieces[random.below(pieces.size())];
    ASSERT_EQ(after({garbled, R"({"usage":{"prompt_tokens":9}})"}).usage(), Usage{9}) << garbled;
  }
}

}  // namespace
}  // namespace warmroute::wire
