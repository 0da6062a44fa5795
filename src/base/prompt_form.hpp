#pragma once

#include <cstdint>

namespace warmroute {

// How a request holds its prompt, which decides how an engine is asked for the tokens.
enum class PromptForm : std::uint8_t {
  plain,  // one text, or token ids
  chat,
  messages,
  responses,
};

}  // namespace warmroute
