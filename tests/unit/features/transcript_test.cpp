#include "features/resume/transcript.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "base/json.hpp"
#include "base/random.hpp"
#include "wire/sse.hpp"

namespace warmroute::features {
namespace {

constexpr std::size_t prompt_tokens = 3;
// An empty one is half a character.
const std::vector<std::string> token_texts{"A", R"( \"b\")", "", "", "世", R"(\n)", R"(\"token_ids\":[1])", " z"};

std::string ids_up_to(std::size_t end, std::size_t begin = 0) {
  Json ids = Json::array();
  for (std::size_t id = begin; id < end; ++id) ids.push_back(id);
  return ids.dump();
}

// As vLLM writes a chat, from one of its tokens on. A replica that replays may send several at once.
std::vector<std::string> stream_of(int replica, ResumeMethod method, std::size_t first, Random& random) {
  const auto event = [&](const std::string& rest) {
    return fmt::format("data: {{\"id\":\"r{0}\",\"created\":{0},{1}}}\n\n", replica, rest);
  };
  const auto ids = [&](std::size_t end, std::size_t begin) {
    return method == ResumeMethod::ids ? ids_up_to(end, begin) : "null";
  };
  std::vector<std::string> events{
      event(fmt::format(R"("choices":[{{"delta":{{"role":"assistant","content":""}}}}],"prompt_token_ids":{})",
                        ids(prompt_tokens + first, 0)))};
  for (std::size_t at = first; at < token_texts.size();) {
    const std::size_t end =
        std::min(token_texts.size(), at + 1 + (method == ResumeMethod::replay ? random.below(3) : 0));
    const std::string text = fmt::format("{}", fmt::join(std::span(token_texts).subspan(at, end - at), ""));
    events.push_back(event(
        fmt::format(R"("choices":[{{"delta":{{"content":"{}"}},"finish_reason":{},"token_ids":{}}}])", text,
                    end == token_texts.size() ? R"("length")" : "null", ids(prompt_tokens + end, prompt_tokens + at))));
    at = end;
  }
  events.push_back(event(fmt::format(R"("choices":[],"usage":{{"prompt_tokens":{},"completion_tokens":{}}})",
                                     prompt_tokens + first, token_texts.size() - first)));
  events.emplace_back("data: [DONE]\n\n");
  return events;
}

// All that a client takes from a stream.
Json summary_of(const std::string& stream) {
  Json summary{{"text", ""}, {"names", Json::object()}, {"marks", Json::array()}};
  for (wire::EventData events(stream); const auto data = events.next();) {
    const Json event = parse_json(*data);
    if (event.is_null()) summary["marks"].push_back(*data);
    if (event.is_null()) continue;
    summary["names"][event["id"].dump() + event["created"].dump()] = true;
    for (const Json& choice : event["choices"]) {
      summary["text"] = summary["text"].get<std::string>() + choice["delta"]["content"].get<std::string>();
      for (const Json& mark : {json_at(choice, "delta", "role"), json_at(choice, "finish_reason"),
                               json_at(choice, "token_ids"), json_at(event, "prompt_token_ids")}) {
        if (!mark.is_null()) summary["marks"].push_back(mark);
      }
    }
    if (event.contains("usage")) summary["marks"].push_back(event["usage"]);
  }
  return summary;
}

TEST(Transcript, AStreamThatBreaksAnywhereAndAgainIsTheUnbrokenOne) {
  Random random(1);
  const Json unbroken = summary_of(fmt::format("{}", fmt::join(stream_of(0, ResumeMethod::replay, 0, random), "")));
  for (int round = 0; round < 600; ++round) {
    const ResumeMethod method = round % 2 == 0 ? ResumeMethod::ids : ResumeMethod::replay;
    Transcript transcript(prompt::Api::chat, method);
    std::string got;
    for (int replica = 0; replica < 3; ++replica) {
      ASSERT_TRUE(transcript.can_resume()) << got;
      if (replica > 0) transcript.begin_next();
      if (replica > 0 && method == ResumeMethod::ids) {
        ASSERT_EQ(transcript.ids_json(), ids_up_to(prompt_tokens + transcript.output_tokens()));
      }
      auto events = stream_of(replica, method, transcript.output_tokens(), random);
      if (replica < 2) events.resize(1 + random.below(events.size() - 1));
      for (const std::string& event : events) got += transcript.pass(event, /*last=*/false);
    }
    ASSERT_EQ(summary_of(got), unbroken) << got;
  }
}

TEST(Transcript, ContentDoesNotGoOnAsReasoning) {
  Transcript transcript(prompt::Api::chat, ResumeMethod::ids);
  transcript.pass(
      "data: {\"choices\":[{\"delta\":{\"content\":\"a\"},\"token_ids\":[2]}],\"prompt_token_ids\":[1]}\n\n", false);
  transcript.begin_next();
  EXPECT_EQ(
      transcript.pass(
          "data: {\"choices\":[{\"delta\":{\"reasoning\":\"b\"},\"token_ids\":[3]}],\"prompt_token_ids\":[1,2]}\n\n",
          false),
      "");
  EXPECT_TRUE(transcript.has_stopped());
  EXPECT_FALSE(transcript.can_resume());
}

}  // namespace
}  // namespace warmroute::features
