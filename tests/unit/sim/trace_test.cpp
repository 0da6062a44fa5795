#include "lab/sim/trace.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/random.hpp"

namespace warmroute::sim {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

Result<Workload> read_text(const std::string& text) {
  const std::string path = fmt::format("{}{}-trace.jsonl", testing::TempDir(), getpid());
  std::ofstream(path, std::ios::binary) << text;
  auto workload = read_trace(path);
  std::filesystem::remove(path);
  return workload;
}

std::string refusal_of(const std::string& text) {
  const auto workload = read_text(text);
  return workload ? "accepted" : workload.error().message;
}

std::string line(std::string_view schedule, int tokens, std::string_view ids) {
  return fmt::format(R"({{{},"input_length":{},"output_length":9,"hash_ids":[{}]}})"
                     "\n",
                     schedule, tokens, ids);
}

std::string recorded(int tokens, int output, std::string_view ids, std::string_view bytes) {
  return fmt::format(R"({{"timestamp":0,"input_length":{},"output_length":{},"hash_ids":[{}],"block_bytes":[{}]}})"
                     "\n",
                     tokens, output, ids, bytes);
}

constexpr const char* header = "{\"warmroute_trace\":1}\n";
constexpr std::string_view at_zero = R"("timestamp":0)";

auto tokens(std::uint32_t count) { return Field(&Segment::tokens, count); }

TEST(Trace, BlocksMergeUntilPromptsPart) {
  const Workload workload =
      *read_text(line(R"("timestamp":5250)", 2100, "1,2,3,4,5") + line(R"("timestamp":5000)", 1600, "1,2,3,6"));
  EXPECT_EQ(workload.loop, Loop::open);
  EXPECT_THAT(workload.sessions[0].turns[0].prompt, ElementsAre(tokens(1536), tokens(564)));
  EXPECT_THAT(workload.sessions[1].turns[0].prompt, ElementsAre(tokens(1536), tokens(64)));
  EXPECT_EQ(workload.sessions[0].turns[0].delay, 250ms);
  EXPECT_EQ(workload.sessions[1].turns[0].delay, 0ms);
}

TEST(Trace, MergingKeepsEveryLengthAndTheCeiling) {
  Random random(1);
  std::set<std::vector<std::uint64_t>> prefixes;
  std::vector<std::size_t> lengths;
  std::string text;
  double blocks = 0;
  while (lengths.size() < 300) {
    std::vector<std::uint64_t> ids;
    for (auto left = 1 + random.below(12); left > 0; --left, ++blocks) {
      ids.push_back(random.below(5) / 4);
      prefixes.insert(ids);
    }
    lengths.push_back(ids.size() * 512);
    text += line(at_zero, static_cast<int>(lengths.back()), fmt::format("{}", fmt::join(ids, ",")));
  }
  const Workload workload = *read_text(text);
  EXPECT_DOUBLE_EQ(ceiling_hit_rate(workload), 1 - (static_cast<double>(prefixes.size()) / blocks));
  for (std::size_t at = 0; at < lengths.size(); ++at)
    EXPECT_EQ(prompt_tokens_of(workload.sessions[at], 0), lengths[at]);
}

TEST(Trace, SessionsWithDelaysMakeAClosedLoop) {
  const Workload workload =
      *read_text(line(R"("session_id":"a","delay":0)", 512, "1") + line(R"("session_id":"b","delay":7)", 512, "1") +
                 line(R"("session_id":"a","delay":1500)", 1024, "1,2"));
  EXPECT_EQ(workload.loop, Loop::closed);
  EXPECT_THAT(workload.sessions[0].turns, ElementsAre(Field(&Turn::delay, 0ms), Field(&Turn::delay, 1500ms)));
  EXPECT_THAT(workload.sessions[1].turns, ElementsAre(Field(&Turn::delay, 7ms)));
}

TEST(Trace, MarksLineEndingsAndBlankLinesChangeNothing) {
  std::string first = line(at_zero, 600, "1,2");
  std::string second = line(at_zero, 600, "1,3");
  const double plain = ceiling_hit_rate(*read_text(first + second));
  first.pop_back();
  second.pop_back();
  EXPECT_EQ(ceiling_hit_rate(*read_text("\xef\xbb\xbf" + first + std::string(40'000, ' ') + "\r\n\r\n \n" + second)),
            plain);
}

TEST(Trace, DamageIsRefusedWithItsLineAndCause) {
  const std::string good = line(at_zero, 512, "1") + "\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"timestamp":0,"inp)", "not a complete JSON object"},
      {line(at_zero, -1, "1"), R"("input_length" must be a whole number)"},
      {line(at_zero, 5000, "1"), R"("hash_ids" has 1 ids, but 5000 tokens need 10)"},
      {line(at_zero, 512, R"("x")"), R"("hash_ids" must be whole numbers, not "x")"},
      {line(R"("timestamp":"noon")", 512, "1"), R"("timestamp" must be a number)"},
      {line(R"("timestamp":1e12)", 512, "1"), R"("timestamp" is over a year)"},
      {line(R"("time":0)", 512, "1"), R"("timestamp" is missing)"},
      {"[{}]", "this is a JSON array"},
      {"{}\r{}", "not a complete JSON object; each line must hold exactly one, in UTF-8, and not end in CR alone"},
      {line(at_zero, 512, "1 2"), R"("hash_ids" must be a list)"},
      {line(R"("timestamp":NaN)", 512, "1"), R"("timestamp" must be a number)"},
      {"{\"note\":\"caf\xe9\"}", "the text is not UTF-8"},
      {line(at_zero, 512, "1.5"), R"("hash_ids" must be a whole number)"},
      {R"({"prompt":"hello"})", R"("input_length" is missing)"}};
  for (const auto& [bad, cause] : cases) EXPECT_THAT(refusal_of(good + bad), HasSubstr("trace.jsonl:3: " + cause));
  EXPECT_THAT(refusal_of("\n"), HasSubstr("no requests"));
  EXPECT_THAT(refusal_of("{}"), HasSubstr(":1: unknown format"));
  EXPECT_THAT(refusal_of("\xff\xfe{"), HasSubstr("UTF-16"));
  EXPECT_THAT(read_trace(testing::TempDir()).error().message, HasSubstr("cannot be read"));
}

TEST(Trace, BareAndBatchBodiesShareTheirPrefixes) {
  const auto body = [](std::string_view question) {
    return fmt::format(
        R"({{"max_tokens":7,"messages":[{{"role":"system","content":"{}"}},{{"role":"user","content":"{}"}}]}})",
        std::string(4000, 's'), question);
  };
  const Workload workload = *read_text(body("one") + "\n" + R"({"custom_id":"2","body":)" + body("two") + "}\n");
  EXPECT_NEAR(ceiling_hit_rate(workload), 0.5, 0.01);
  EXPECT_NEAR(prompt_tokens_of(workload.sessions[1], 0), 1000, 15);
  EXPECT_EQ(workload.sessions[1].turns[0].output.tokens, 7);
  EXPECT_EQ(workload.sessions[1].turns[0].delay, 1s);
  EXPECT_EQ(workload.sessions[1].turns[0].body_offset, body("one").size() + 1);
  EXPECT_THAT(refusal_of(body("one") + "\n" + R"({"query":"x"})"), HasSubstr(":2: no prompt"));
}

TEST(Trace, ARecordedAnswerThatComesBackIsCached) {
  const auto ceiling_after_answer_of = [](int output) {
    return ceiling_hit_rate(
        *read_text(header + recorded(50, output, "1", "200") + recorded(200, 5, "1,2,3,4", "200,272,128,200")));
  };
  EXPECT_DOUBLE_EQ(ceiling_after_answer_of(96), 150.0 / 250);
  EXPECT_DOUBLE_EQ(ceiling_after_answer_of(900), 50.0 / 250);
}

TEST(Trace, ARecordingThatWasCutOffOpensAndSaysWhatItLacks) {
  const std::string whole = header + recorded(50, 5, "1", "200") + "{\"dropped\":4}\n";
  const Workload workload = *read_text(whole + R"({"timestamp":1,"inp)");
  EXPECT_EQ(count_requests(workload), 1);
  EXPECT_THAT(workload.notes, ElementsAre(HasSubstr("lacks 4 requests"), HasSubstr("line 4 was cut off")));
  EXPECT_THAT(refusal_of(whole + "{\"timestamp\":1,\"inp\n"), HasSubstr(":4: not a complete"));
}

TEST(Trace, ANewerRecordingIsRefused) {
  EXPECT_THAT(refusal_of(R"({"warmroute_trace":2})"), HasSubstr(":1: the recording has format version 2"));
}

}  // namespace
}  // namespace warmroute::sim
