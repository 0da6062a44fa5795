#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::config {

inline constexpr std::string_view variable_prefix = "WARMROUTE_";

// What may be written for an option, apart from any C++ type. Flags, variables, help, the reference and the JSON
// Schema come from it.
struct Shape {
  enum class Kind : std::uint8_t { text, integer, number, boolean, list, block, request };
  struct Range {
    std::uint64_t min = 0;
    std::uint64_t max = 0;
  };

  Kind kind = Kind::text;
  std::string expected;    // completes "must be ...": "true or false", "a pool"
  std::string value_name;  // in --help: "N"
  std::optional<Range> range;
  std::string pattern;  // a regular expression that valid text matches
  std::vector<std::string> choices;
  std::vector<Shape> children;  // a block's options, or the one shape of a list's items
  std::string shorthand;        // the key that a bare value stands for, in place of a block

  // The rest is for the options of a block.
  std::string key;
  std::string help;
  std::string default_text;
  bool required = false;
  std::string flag;  // empty if the option is only in the file, as is the variable
  std::string variable;
};

// Every option that has a flag, at any depth.
std::vector<const Shape*> flagged_options(const Shape& shape);

}  // namespace warmroute::config
