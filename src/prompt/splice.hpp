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

// `part` and `object` lie within `body`.
Splice replacing(std::string_view part, std::string_view body, std::string text);
Splice appending_member(std::string_view object, std::string_view body, const std::string& member);

// Gives a member of the body this value. Nothing if it has it, or if the body is no JSON object or repeats the key. The
// body must be padded.
std::optional<Splice> splice_to_set(std::string_view body, std::string_view key, const std::string& json);

// Takes out a member whose key is plainly written. Nothing if there is none. The body must be padded.
std::optional<Splice> splice_to_remove(std::string_view body, std::string_view key);

}  // namespace warmroute::prompt
