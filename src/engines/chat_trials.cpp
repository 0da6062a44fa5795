#include "engines/chat_trials.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/json.hpp"
#include "wire/json_text.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::engines {
namespace {

constexpr std::size_t nowhere = std::numeric_limits<std::size_t>::max();

std::string_view options_of(Trial trial) {
  switch (trial) {
    case Trial::tools_forbidden: return R"(,"tool_choice":"none")";
    case Trial::with_schema:
      return R"(,"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":{"type":"object"}}})";
    case Trial::thinking_off:
      return R"(,"reasoning_effort":"low","chat_template_kwargs":{"enable_thinking":false,"thinking":false})";
    case Trial::thinking_on:
      return R"(,"reasoning_effort":"high","chat_template_kwargs":{"enable_thinking":true,"thinking":true})";
    default: return "";
  }
}

const Rendering& rendering_of(Trial trial, const Renderings& renderings) {
  return renderings.at(static_cast<std::size_t>(trial));
}

std::size_t parting(const Rendering& one, const Rendering& other) {
  return one == other ? nowhere : static_cast<std::size_t>(std::ranges::mismatch(one, other).in1 - one.begin());
}

TemplateOrder::Tools place_of_tools(std::size_t tool, std::size_t system, std::size_t answer) {
  using enum TemplateOrder::Tools;
  if (tool == nowhere) return omitted;
  if (tool > answer) return before_last_user;
  return tool < system ? first : after_system;
}

}  // namespace

std::string trial_request(Trial trial, std::string_view model) {
  const auto word = [trial](Trial varied) { return trial == varied ? "west" : "east"; };
  std::string tools;
  if (trial != Trial::no_tools) {
    tools = fmt::format(R"(,"tools":[{{"type":"function","function":{{"name":"{}","description":"Looks.",)"
                        R"("parameters":{{"type":"object","properties":{{}}}}}}}}])",
                        word(Trial::other_tool));
  }
  return fmt::format(R"({{"model":{},"messages":[{{"role":"system","content":"{}"}},{{"role":"user","content":"a"}},)"
                     R"({{"role":"assistant","content":"{}"}},{{"role":"user","content":"b"}}]{}{}}})",
                     wire::json_string(model), word(Trial::other_system), word(Trial::other_answer), tools,
                     options_of(trial));
}

Rendering read_rendering(std::string_view json) {
  const Json answer = parse_json(json);
  const auto text = json_as<std::string_view>(json_at(answer, "prompt"));
  return text ? Rendering(text->begin(), text->end()) : wire::read_token_ids(json);
}

TemplateOrder order_of(const Renderings& renderings) {
  using enum Trial;
  const auto has = [&](Trial trial) { return !rendering_of(trial, renderings).empty(); };
  const auto place = [&](Trial trial) {
    return parting(rendering_of(plain, renderings), rendering_of(trial, renderings));
  };
  if (!std::ranges::all_of(std::array{plain, other_system, other_tool, other_answer}, has)) return {};
  const std::size_t system = place(other_system);
  const std::size_t tool = place(other_tool);
  const std::size_t answer = place(other_answer);
  // Two parts seem to be at one place if the template prints the time.
  if (system == nowhere || answer == nowhere || system == answer || tool == system || tool == answer) return {};

  // One that the engine has refused parts at 0.
  const auto spares_history = [&](Trial trial) { return place(trial) > answer; };
  return {.tools = place_of_tools(tool, system, answer),
          .system_in_last_user = system > answer,
          .announces_tools = has(no_tools) && place(no_tools) < std::min(system, answer) && tool > system,
          .heeds_tool_choice = tool != nowhere && has(no_tools) &&
                               rendering_of(tools_forbidden, renderings) == rendering_of(no_tools, renderings),
          .prints_response_format = has(with_schema) && !spares_history(with_schema),
          .reasoning_is_last = spares_history(thinking_off) && spares_history(thinking_on)};
}

}  // namespace warmroute::engines
