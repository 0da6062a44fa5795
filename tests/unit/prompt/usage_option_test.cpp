#include "prompt/usage_option.hpp"

#include <gtest/gtest.h>

#include "support.hpp"

namespace warmroute::prompt {
namespace {

std::string spliced(std::string body) {
  const auto splice = splice_to_ask_for_usage(Padded(body));
  return splice ? body.replace(splice->offset, splice->replaced_bytes, splice->text) : body;
}

std::string with_options(const std::string& options) {
  return R"({"stream_options": )" + options + R"( ,"stream":true})";
}

TEST(UsageOption, IsAddedAfterTheLastMember) {
  EXPECT_EQ(spliced("\xEF\xBB\xBF{\"x\":{\"stream_options\":1},\"n\":1.0E0, \"stream\": true\r\n}\n"),
            "\xEF\xBB\xBF{\"x\":{\"stream_options\":1},\"n\":1.0E0, \"stream\": true,"
            "\"stream_options\":{\"include_usage\":true}\r\n}\n");
}

TEST(UsageOption, JoinsTheClientsOwnOptions) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"null", R"({"include_usage":true})"},
      {"{}", R"({"include_usage":true})"},
      {"{ }", R"({"include_usage":true })"},
      {R"({"a":"{"})", R"({"a":"{","include_usage":true})"},
      {R"({"a":{}})", R"({"a":{},"include_usage":true})"},
      {R"({"include_usage": false,"a":1})", R"({"include_usage": true,"a":1})"},
      {R"({"include\u005fusage":null})", R"({"include\u005fusage":true})"},
  };
  for (const auto& [before, after] : cases) EXPECT_EQ(spliced(with_options(before)), with_options(after));
}

TEST(UsageOption, LeavesAloneWhatAsksAlreadyOrIsInDoubt) {
  for (const std::string& body : std::vector<std::string>{
           "", "[]", "{}", R"({"stream":false})", R"({"stream":"true"})", R"({"stream":true)", R"({"stream":true}x)",
           R"({"stream":false,"stream":true})", with_options(R"({"include_usage":true})"),
           with_options(R"({"include_usage":1})"), with_options("[]"), with_options(R"("{}")"),
           with_options(R"({},"stream_options":{})"), with_options(R"({"include_usage":true,"include_usage":false})"),
           with_options(R"({"continuous_usage_stats":true})")}) {
    EXPECT_EQ(spliced(body), body);
  }
}

}  // namespace
}  // namespace warmroute::prompt
