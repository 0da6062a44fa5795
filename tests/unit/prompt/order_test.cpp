#include <gtest/gtest.h>

#include "support.hpp"

namespace warmroute::prompt {
namespace {

using Tools = TemplateOrder::Tools;

// Each text has 1,024 bytes, so what two prompts share reads as a number of whole texts.
struct Agent {
  char system = 's';
  char tool = 't';
  std::string turns = user(repeat("u", 1024));
  std::string members{};

  [[nodiscard]] Fingerprint read_as(Api api, const TemplateOrder& order) const {
    const std::string text = '"' + std::string(1024, system) + '"';
    std::string body = "{" + members;
    if (tool != 0) body += R"("tools":[{"name":")" + std::string(1024, tool) + R"("}],)";
    if (api == Api::messages) return read(api, body + R"("system":)" + text + R"(,"messages":[)" + turns + "]}", order);
    if (api == Api::responses) {
      return read(api, body + R"("instructions":)" + text + R"(,"input":[)" + turns + "]}", order);
    }
    return read(api, body + R"("messages":[{"role":"system","content":)" + text + "}," + turns + "]}", order);
  }
};

class Order : public testing::TestWithParam<Api> {
 protected:
  static std::uint32_t shared_texts(const Agent& one, const Agent& other, const TemplateOrder& order) {
    const Fingerprint first = one.read_as(GetParam(), order);
    EXPECT_TRUE(well_formed(first));
    const std::size_t count = shared_blocks(first, other.read_as(GetParam(), order));
    return count == 0 ? 0 : first.blocks.at(count - 1).end_bytes / 1024;
  }
};

TEST_P(Order, WhatComesFirstIsSharedWhenTheOtherDiffers) {
  EXPECT_EQ(shared_texts({}, {.system = 'x'}, {.tools = Tools::first}), 1);
  EXPECT_EQ(shared_texts({}, {.tool = 'x'}, {.tools = Tools::first}), 0);
  EXPECT_EQ(shared_texts({}, {.system = 'x'}, {.tools = Tools::after_system}), 0);
  EXPECT_EQ(shared_texts({}, {.tool = 'x'}, {.tools = Tools::after_system}), 1);
}

TEST_P(Order, AnUnknownOrderClaimsOnlyWhatBothWould) {
  EXPECT_EQ(shared_texts({}, {.system = 'x'}, {}), 0);
  EXPECT_EQ(shared_texts({}, {.tool = 'x'}, {}), 0);
  EXPECT_EQ(shared_texts({}, {.turns = user("other")}, {}), 2);
  EXPECT_EQ(Agent().read_as(GetParam(), {}).size_bytes,
            Agent().read_as(GetParam(), {.tools = Tools::first}).size_bytes);
}

TEST_P(Order, ToolsThatAreNotPrintedAreNoPartOfThePrompt) {
  EXPECT_TRUE(
      same_prompt(Agent().read_as(GetParam(), {.tools = Tools::omitted}), Agent{.tool = 0}.read_as(GetParam(), {})));
}

TEST_P(Order, HavingToolsMayChangeTheHeader) {
  const TemplateOrder announcing{.tools = Tools::after_system, .announces_tools = true};
  EXPECT_EQ(shared_texts({}, {.tool = 0}, {.tools = Tools::after_system}), 1);
  EXPECT_EQ(shared_texts({}, {.tool = 0}, announcing), 0);
  EXPECT_EQ(shared_texts({}, {.tool = 'x'}, announcing), 1);
}

TEST_P(Order, WhatMovesToTheLastTurnIsSharedOnlyByFirstTurns) {
  const TemplateOrder moving{.tools = Tools::before_last_user, .system_in_last_user = true};
  const std::string answer = R"(,{"role":"assistant","content":")" + repeat("a", 1024) + R"("},)";
  const Agent second{.turns = Agent().turns + answer + user("two")};
  EXPECT_EQ(shared_texts({}, {.turns = user("other")}, moving), 2);
  EXPECT_EQ(shared_texts({}, second, moving), 0);
  EXPECT_EQ(shared_texts(second, {.turns = second.turns + answer + user("three")}, moving), 2);
  EXPECT_EQ(shared_texts({}, second, {.tools = Tools::before_last_user}), 1);
}

TEST_P(Order, WithoutToolsItChangesNoHash) {
  for (const Tools place : {Tools::first, Tools::after_system, Tools::before_last_user, Tools::omitted}) {
    EXPECT_EQ(shared_texts({.tool = 0}, {.tool = 0}, {.tools = place}), 2);
    EXPECT_TRUE(
        same_prompt(Agent{.tool = 0}.read_as(GetParam(), {.tools = place}), Agent{.tool = 0}.read_as(GetParam(), {})));
  }
}

INSTANTIATE_TEST_SUITE_P(Apis, Order, testing::Values(Api::chat, Api::messages, Api::responses, Api::ollama_chat));

TEST(TemplateOptions, AChoiceOfToolCountsOnlyWhereTheEngineHeedsIt) {
  const std::string both = R"("tools":[{"function":{"name":"a"}},{"function":{"name":"b"}}],)";
  const std::string named = both + R"("tool_choice":{"type":"function","function":{"name":"b"}},)";
  const std::string none = both + R"("tool_choice":"none",)";
  const auto with = [](const std::string& members, const TemplateOrder& order) {
    return Agent{.tool = 0, .members = members}.read_as(Api::chat, order);
  };
  const TemplateOrder heeding{.tools = Tools::after_system, .heeds_tool_choice = true};
  EXPECT_TRUE(same_prompt(with(none, heeding), with("", heeding)));
  EXPECT_TRUE(same_prompt(with(named, heeding), with(R"("tools":[{"function":{"name":"b"}}],)", heeding)));
  EXPECT_TRUE(same_prompt(with(both + R"("tool_choice":"required",)", heeding), with(both, heeding)));
  EXPECT_TRUE(same_prompt(with(named, {.tools = Tools::first}), with(both, {.tools = Tools::first})));
  EXPECT_TRUE(with(none, {}).may_skip_cache);
}

TEST(TemplateOptions, OptionsCountOnlyWhereTheTemplateHasThemEarly) {
  const auto changes = [](const std::string& members, const TemplateOrder& order) {
    return !same_prompt(Agent().read_as(Api::chat, order), Agent{.members = members}.read_as(Api::chat, order));
  };
  for (const char* members : {R"("reasoning_effort":"low",)", R"("thinking":{"type":"disabled"},)",
                              R"("chat_template_kwargs":{"enable_thinking":false},)"}) {
    EXPECT_TRUE(changes(members, {})) << members;
    EXPECT_FALSE(changes(members, {.reasoning_is_last = true})) << members;
  }
  EXPECT_TRUE(changes(R"("chat_template_kwargs":{"date_string":"today"},)", {.reasoning_is_last = true}));
  EXPECT_FALSE(changes(R"("response_format":{"type":"json_object"},)", {}));
  EXPECT_TRUE(changes(R"("response_format":{"type":"json_object"},)", {.prints_response_format = true}));
}

}  // namespace
}  // namespace warmroute::prompt
