#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::config {

struct Place {
  int line = 0;        // in the file, from 1; 0 for the file as a whole
  std::string origin;  // the flag or variable, if the value is not from the file
};

// A value as the user wrote it, in the file, a flag or a variable.
struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  Place place;
  std::string key;  // within the parent map
  std::string text;
  bool quoted = false;         // so it is text, whatever it looks like
  std::vector<Node> children;  // an overriding entry of a map comes after the one that it overrides

  // The entry in force, or null.
  [[nodiscard]] const Node* find(std::string_view name) const;
  [[nodiscard]] Node* find(std::string_view name);
};

}  // namespace warmroute::config
