#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>

#include "engines/chat_trials.hpp"
#include "engines/kind.hpp"
#include "wire/json_text.hpp"

namespace warmroute::engines {
namespace {

using Tools = TemplateOrder::Tools;

// In a layout, S is the system text, T the tools, A the answer, H a header that tools change, F the response format,
// R the setting for reasoning and N the time.
TemplateOrder order_of_layout(std::string_view layout, bool heeds_choice = false) {
  using enum Trial;
  Renderings renderings;
  for (std::uint32_t index = 0; index < trial_count; ++index) {
    const auto trial = static_cast<Trial>(index);
    const bool has_tools = trial != no_tools && (trial != tools_forbidden || !heeds_choice);
    const std::map<char, bool> differs{{'S', trial == other_system},
                                       {'T', trial == other_tool},
                                       {'A', trial == other_answer},
                                       {'H', !has_tools},
                                       {'F', trial == with_schema},
                                       {'R', trial == thinking_off},
                                       {'N', index > 0}};
    for (const char part : layout) {
      if (part != 'T' || has_tools)
        renderings.at(index).push_back(differs.at(part) ? 0U : static_cast<unsigned char>(part));
    }
  }
  return order_of(renderings);
}

TEST(ChatTrials, TellEachOrder) {
  const std::pair<const char*, TemplateOrder> cases[] = {
      {"STAR", {.tools = Tools::after_system, .reasoning_is_last = true}},
      {"RHSTA", {.tools = Tools::after_system, .announces_tools = true}},
      {"RTSFA", {.tools = Tools::first, .prints_response_format = true}},
      {"RATS", {.tools = Tools::before_last_user, .system_in_last_user = true}},
      {"RSA", {.tools = Tools::omitted}},
      {"NSTA", {}},
      {"TA", {}},
      {"", {}}};
  for (const auto& [layout, order] : cases) EXPECT_EQ(order_of_layout(layout), order) << layout;
  EXPECT_TRUE(order_of_layout("STA", /*heeds_choice=*/true).heeds_tool_choice);
}

TEST(OllamaTemplate, IsReadForWhereItPrintsEachPart) {
  const Kind& kind = **std::ranges::find(kinds(), "ollama", &Kind::name);
  const std::string system = "{{ if .System }}{{ .System }}{{ end }}";
  const std::string tools = "{{- range $.Tools }}{{ .Function }}{{ end }}";
  const std::string search = "{{ $last := 0 }}{{ range $i, $m := .Messages }}{{ $last = $i }}{{ end }}";
  const auto turns = [](const std::string& late) {
    return "{{- range .Messages }}" + late + "{{ .Content }}{{ end }}";
  };
  const std::pair<std::string, TemplateOrder> cases[] = {
      {search + "{{ if or .Tools .System }}" + system + tools + turns(""), {.tools = Tools::after_system}},
      {tools + system + turns(""), {.tools = Tools::first}},
      {system + turns(tools), {.tools = Tools::before_last_user}},
      {turns(tools + system), {.tools = Tools::before_last_user, .system_in_last_user = true}},
      {system + "{{ .Prompt }}", {.tools = Tools::omitted}},
      {"{{ .Prompt }}", {}},
      {"{% for m in messages %}{{ m.content }}{% endfor %}{{", {}}};
  for (const auto& [source, order] : cases) {
    EXPECT_EQ(kind.template_question.read_source(R"({"template":)" + wire::json_string(source) + "}"), order) << source;
  }
}

}  // namespace
}  // namespace warmroute::engines
