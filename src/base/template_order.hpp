#pragma once

#include <cstdint>
#include <string_view>

namespace warmroute {

// Where a model's chat template prints the parts of a request.
struct TemplateOrder {
  enum class Tools : std::uint8_t { unknown, first, after_system, before_last_user, omitted };

  Tools tools = Tools::unknown;
  bool system_in_last_user = false;
  bool announces_tools = false;    // having any changes the text before the system text
  bool heeds_tool_choice = false;  // "none" leaves the tools out, and naming one leaves out the others
  bool prints_response_format = false;
  bool reasoning_is_last = false;  // the settings for it change at most the last turn

  bool operator==(const TemplateOrder&) const = default;
};

// Follows "the template prints".
constexpr std::string_view to_string(TemplateOrder::Tools tools) {
  switch (tools) {
    case TemplateOrder::Tools::first: return "tools before the system text";
    case TemplateOrder::Tools::after_system: return "tools after the system text";
    case TemplateOrder::Tools::before_last_user: return "tools before the last user message";
    case TemplateOrder::Tools::omitted: return "no tools";
    case TemplateOrder::Tools::unknown: break;
  }
  return "tools at an unknown place";
}

}  // namespace warmroute
