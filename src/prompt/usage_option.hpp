#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace warmroute::prompt {

// Puts `text` in the place of some of a body's bytes.
struct Splice {
  std::size_t offset = 0;
  std::size_t replaced_bytes = 0;
  std::string text;
};

// The least change that makes a streamed request ask for usage. There is none if it asks already, or if engines might
// read it in different ways. The body must be padded.
std::optional<Splice> splice_to_ask_for_usage(std::string_view body);

}  // namespace warmroute::prompt
