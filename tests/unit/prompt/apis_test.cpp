#include <gtest/gtest.h>

#include "prompt/billing_block.hpp"
#include "support.hpp"

namespace warmroute::prompt {
namespace {

constexpr TemplateOrder tools_first{.tools = TemplateOrder::Tools::first};
const std::string rules = repeat("Be brief. ", 100);

Fingerprint messages(const std::string& system, const std::string& turns, const std::string& members = "") {
  return read(Api::messages, "{" + members + R"("system":)" + system + R"(,"messages":[)" + turns + "]}", tools_first);
}

std::string text_block(const std::string& text, const std::string& more = "") {
  return R"({"type":"text","text":")" + text + '"' + more + "}";
}

std::string edited(const std::string& body, const std::optional<Splice>& splice) {
  return splice ? std::string(body).replace(splice->offset, splice->replaced_bytes, splice->text) : body;
}

TEST(Messages, CacheMarkersAndTheBillingBlockAreLeftOut) {
  const std::string marker = R"(,"cache_control":{"type":"ephemeral"})";
  const auto plain = messages('"' + rules + '"', user("hi"), R"("tools":[{"name":"a"}],)");
  const auto dressed = messages(
      "[" + text_block("x-anthropic-billing-header: cch=1;") + "," + text_block(rules, marker) + "]",
      R"({"role":"user","content":[)" + text_block("hi", marker) + "]}", R"("tools":[{"name":"a")" + marker + "}],");
  EXPECT_TRUE(same_prompt(plain, dressed));
  EXPECT_TRUE(same_prompt(plain, messages(R"("x-anthropic-billing-header: cch=2;\n\n)" + rules + '"', user("hi"),
                                          R"("tools":[{"name":"a"}],)")));
}

TEST(Messages, ToolsSystemAndBlocksAllCount) {
  const auto with = [](const std::string& tool, const std::string& system, const std::string& input,
                       const std::string& result) {
    return messages('"' + system + '"',
                    R"({"role":"assistant","content":[{"type":"tool_use","id":"1","name":"f","input":{"x":")" + input +
                        R"("}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[)" +
                        text_block(result) + "]}]}",
                    R"("tools":[{"name":")" + tool + R"("}],)");
  };
  const auto first = with("a", "a", "a", "a");
  ASSERT_EQ(first.blocks.size(), 4);
  EXPECT_EQ(shared_blocks(first, with("b", "a", "a", "a")), 0);
  EXPECT_EQ(shared_blocks(first, with("a", "b", "a", "a")), 1);
  EXPECT_EQ(shared_blocks(first, with("a", "a", "b", "a")), 2);
  EXPECT_EQ(shared_blocks(first, with("a", "a", "a", "b")), 3);
}

TEST(Messages, OnlyTheBillingLineIsRemoved) {
  const std::string line = "x-anthropic-billing-header: cch=1;";
  const std::pair<std::string, std::string> cases[] = {
      {"[ " + text_block(line) + " , " + text_block("a") + "]", "[  " + text_block("a") + "]"},
      {"[" + text_block(line) + "]", "[]"},
      {"[" + text_block(line + R"(\nkept)") + "]", "[" + text_block("kept") + "]"},
      {'"' + line + R"(\\n\nkept")", R"("kept")"},
      {"[" + text_block("see " + line) + "]", "[" + text_block("see " + line) + "]"},
      {"[]", "[]"},
      {"7", "7"}};
  for (const auto& [before, after] : cases) {
    const std::string body = R"({"system":)" + before + R"(, "a":1.0})";
    EXPECT_EQ(edited(body, splice_to_remove_billing_block(Padded(body))), R"({"system":)" + after + R"(, "a":1.0})");
  }
}

TEST(Responses, ALaterTurnExtendsAnEarlierOneHoweverItIsWritten) {
  const std::string start = R"({"instructions":")" + rules + R"(","tools":[{"name":"f"}],"input":)";
  const auto first = read(Api::responses, start + R"("hi"})", tools_first);
  const auto second =
      read(Api::responses,
           start + R"([{"type":"message","id":"m","role":"user","content":[{"type":"input_text","text":"hi"}]},
      {"type":"function_call","call_id":"1","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"1","output":"x"}]})",
           tools_first);
  EXPECT_EQ(shared_blocks(first, second), first.blocks.size());
  EXPECT_EQ(second.blocks.size(), first.blocks.size() + 2);
  EXPECT_EQ(shared_blocks(first, read(Api::responses, R"({"instructions":"other","tools":[{"name":"f"}],"input":"hi"})",
                                      tools_first)),
            1);
}

TEST(Responses, NamesWhatItContinues) {
  for (const char* member :
       {R"("previous_response_id":"a")", R"("conversation":"a")", R"("conversation":{"id":"a"})"}) {
    EXPECT_EQ(read(Api::responses, std::string("{") + member + "}").continues, hash_bytes("a")) << member;
  }
  EXPECT_EQ(read(Api::responses, R"({"previous_response_id":null,"input":"a"})").continues, 0);
}

TEST(Scoring, HasASizeAndNoBlocks) {
  const auto texts = read(Api::embeddings, R"({"input":["abcd","ef"],"user":"not counted"})");
  EXPECT_TRUE(texts.blocks.empty());
  EXPECT_EQ(texts.size_bytes, 6);
  EXPECT_EQ(read(Api::embeddings, R"({"input":[[100000,2],[3]]})").size_bytes, 3 * nominal_bytes_per_token);
  EXPECT_EQ(read(Api::rerank, R"({"query":"abc","documents":["d","e"]})").size_bytes, 8);
}

TEST(Shapes, TellTheApi) {
  const std::pair<std::string, Api> cases[] = {
      {R"({"messages":[]})", Api::chat},       {R"({"messages":[],"system":"a"})", Api::messages},
      {R"({"prompt":"a"})", Api::completions}, {R"({"input":"a","instructions":"b"})", Api::responses},
      {R"({"input":"a"})", Api::embeddings},   {R"({"query":"a","documents":[]})", Api::rerank},
      {R"({"inputs":"a"})", Api::inputs},      {R"({"instances":[1]})", Api::bytes},
      {R"({"prompt":)", Api::bytes},           {"1,2,3", Api::bytes}};
  for (const auto& [body, api] : cases) EXPECT_EQ(shared_reader().guess_api(Padded(body)), api) << body;
}

TEST(Splices, SetAMember) {
  for (const std::string body : {R"({"a":1})", R"({"a":1,"model":"old"})"}) {
    EXPECT_EQ(edited(body, splice_to_set(Padded(body), "model", R"("m")")), R"({"a":1,"model":"m"})");
  }
}

}  // namespace
}  // namespace warmroute::prompt
