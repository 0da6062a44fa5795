#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/template_order.hpp"

// Finds a template's order without reading it: an engine renders a tiny chat, and then others that differ from it in
// one part each. Where two renderings part is where that part stands.
namespace warmroute::engines {

enum class Trial : std::uint8_t {
  plain,
  other_system,
  other_tool,
  other_answer,
  no_tools,
  tools_forbidden,
  with_schema,
  thinking_off,
  thinking_on,
};

inline constexpr std::size_t trial_count = static_cast<std::size_t>(Trial::thinking_on) + 1;

// Token ids, or the bytes of a text. Empty if the engine gave none.
using Rendering = std::vector<std::uint32_t>;
using Renderings = std::array<Rendering, trial_count>;

std::string trial_request(Trial trial, std::string_view model);
Rendering read_rendering(std::string_view json);

// Unknown unless the renderings tell where the system text, the tool and the answer are.
TemplateOrder order_of(const Renderings& renderings);

}  // namespace warmroute::engines
