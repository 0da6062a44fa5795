#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/json.hpp"
#include "base/random.hpp"
#include "wire/error_body.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"
#include "wire/model_list.hpp"

namespace warmroute::wire {
namespace {

using testing::HasSubstr;

std::string as_json(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

std::string list_error(const std::string& body) {
  const auto models = parse_model_list(body);
  return models ? "" : models.error().message;
}

TEST(JsonText, EscapesWhatJsonForbidsAndKeepsTheRest) {
  EXPECT_EQ(as_json(std::string_view("\"\\\n\0\x1b é世😀", 15)), R"("\"\\\n\u0000\u001b é世😀")");
}

TEST(JsonText, ReplacesBytesThatAreNotUtf8) {
  EXPECT_EQ(as_json("a\xFF\xE4\xB8"), "\"a\uFFFD\uFFFD\"");
  EXPECT_EQ(as_json("\xED\xA0\x80"), "\"\uFFFD\uFFFD\uFFFD\"");
}

TEST(JsonText, AnyBytesPassAStrictParser) {
  constexpr std::string_view bytes = "a\"\\\n\x01\x7F\x80\x8F\x90\x9F\xA0\xBF\xC0\xC2\xE0\xED\xEF\xF0\xF4\xF5";
  Random random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (int i = 0; i < 8; ++i) text += bytes[random.below(bytes.size())];
    ASSERT_TRUE(Json::accept(as_json(text))) << "round " << round;
  }
}

TEST(ErrorBody, HasOpenAisShape) {
  EXPECT_EQ(openai_error_body({404, "model_not_found", "no \"m\""}),
            R"({"error":{"message":"no \"m\"","type":"invalid_request_error","param":null,"code":"model_not_found"}})");
  EXPECT_THAT(openai_error_body({429, "c", "m"}), HasSubstr("rate_limit_error"));
}

TEST(ErrorBody, AMessageCannotEndItsEvent) {
  EXPECT_EQ(openai_error_event({502, "c", "\n\n"}),
            R"(data: {"error":{"message":"\n\n","type":"server_error","param":null,"code":"c"}})"
            "\n\n");
}

TEST(ModelList, KeepsEntriesWholeAndSurvivesARoundTrip) {
  const auto models = parse_model_list(
      R"({"data":[{"id": "a", "aliases":["a","b",1], "meta":{"n":2}}, {"id":"a"}, {"id":7}, null, {"id":"c"}]})");
  ASSERT_TRUE(models);
  EXPECT_EQ(*models, (std::vector<ModelEntry>{{"a", {"b"}, R"({"id": "a", "aliases":["a","b",1], "meta":{"n":2}})"},
                                              {"c", {}, R"({"id":"c"})"}}));
  EXPECT_EQ(*parse_model_list(model_list_body(*models)), *models);
}

TEST(ModelList, ClientsAreShownOnlyStrictJson) {
  for (const std::string& odd :
       {std::string("NaN"), std::string("\"\xFF\""), std::string(99'999, '[') + std::string(99'999, ']')}) {
    const auto models = parse_model_list(R"({"data":[{"id":"a","odd":)" + odd + "},{\"id\":\"\xFF\"}]}");
    ASSERT_EQ(models->size(), 1);
    EXPECT_EQ(model_json(models->front()), own_model_json("a"));
  }
}

TEST(JsonView, KeysAndTextsAreUnescapedAndTheLastDuplicateCounts) {
  const JsonObject object(R"({"salt":"a", "s\u0061lt" : "\u00e9\n", "n":1.5})");
  EXPECT_EQ(object["salt"].text(), "é\n");
  EXPECT_EQ(object["n"].number<double>(), 1.5);
  EXPECT_EQ(object["n"].number<int>(), std::nullopt);
  EXPECT_EQ(object["absent"].number<int>(), std::nullopt);
  EXPECT_FALSE(JsonObject(R"({"salt":"a")")["salt"].is_set());
}

TEST(JsonView, TellsAWholeObjectFromOneCutShort) {
  EXPECT_TRUE(holds_json_object("data: {\"a\":{}}\nid: 3"));
  for (const char* text : {"", "data: [DONE]", R"(data: {"a":{})", R"({"a":"})"})
    EXPECT_FALSE(holds_json_object(text)) << text;
}

TEST(ModelList, MakesAnEntryFromAnIdAlone) {
  EXPECT_EQ(parse_model_list(model_list_body(std::vector<ModelEntry>{{"a\"b"}}))->at(0).id, "a\"b");
  EXPECT_EQ(model_list_body({}), R"({"object":"list","data":[]})");
}

TEST(ModelList, SaysWhyItIsRefused) {
  EXPECT_THAT(list_error(""), HasSubstr("not JSON"));
  EXPECT_THAT(list_error("<html>"), HasSubstr("not JSON"));
  EXPECT_THAT(list_error(R"({"data":{}})"), HasSubstr("\"data\" array"));
  EXPECT_THAT(list_error(std::string(5'000'000, ' ')), HasSubstr("larger"));
  EXPECT_THAT(list_error(R"({"data":[{"id":"a"} {"id":"b"}]})"), HasSubstr("array"));
  std::string many = R"({"data":[0)";
  for (std::size_t i = 0; i <= model_names_max; ++i) many += R"(,{"id":")" + std::to_string(i) + "\"}";
  EXPECT_THAT(list_error(many + "]}"), HasSubstr("names"));
}

}  // namespace
}  // namespace warmroute::wire
