#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace warmroute::prompt {

enum class Kind : std::uint8_t {
  null,
  atom,  // a number, true, false, or NaN and its like, as written
  string,
  array,
  object,
  raw,  // JSON left as written: an array of numbers, or whatever lies past the bounds of the tree
};

// A JSON value. Its descendants follow it in memory, so it is never copied. A range over its children.
struct Node {
  std::string_view key;   // empty in an array
  std::string_view text;  // strings and keys are in their plain spelling: see escapes.hpp
  std::uint32_t descendants = 0;
  Kind kind = Kind::null;

  struct Iterator {
    const Node* node;

    const Node& operator*() const { return *node; }
    void operator++() { node += 1 + node->descendants; }
    bool operator==(const Iterator&) const = default;
  };

  [[nodiscard]] Iterator begin() const { return {this + 1}; }
  [[nodiscard]] Iterator end() const { return {this + 1 + descendants}; }

  // Null, "", [] or {}: for a prompt, the same as leaving the member out.
  [[nodiscard]] bool empty() const { return descendants == 0 && text.empty(); }

  // Null if there is no such member. Of duplicates the last counts, as it does for the engines.
  const Node& operator[](std::string_view wanted) const;
};

inline constexpr Node absent{};

inline const Node& Node::operator[](std::string_view wanted) const {
  const Node* found = &absent;
  for (const Node& member : *this) {
    if (member.key == wanted) found = &member;
  }
  return *found;
}

// Chosen members of a JSON object, to be read in any order. Plainly spelt text stays where it is in the body.
// It accepts what Python's parser adds to JSON (NaN, lone surrogates, huge integers), since the engines do.
class JsonTree {
 public:
  static constexpr std::size_t depth_max = 64;
  static constexpr std::size_t nodes_max = std::size_t{1} << 20U;

  JsonTree();
  JsonTree(JsonTree&&) noexcept;
  JsonTree& operator=(JsonTree&&) noexcept;
  ~JsonTree();

  // False if the body is no JSON object; the members read before the fault remain. The body must be padded.
  bool parse(std::string_view body, std::span<const std::string_view> wanted);

  // Finds the wanted members' values as they are written; an absent one is left empty. False if `object` is no JSON
  // object or repeats a wanted key. It ends the last parse.
  bool locate(std::string_view object, std::span<const std::string_view> wanted, std::span<std::string_view> values);

  // Gives each member's key, without its quotes, and value as they are written. False if `object` is no JSON object or
  // `visit` returns false. It ends the last parse.
  bool visit_members(std::string_view object,
                     const std::function<bool(std::string_view key, std::string_view value)>& visit);

  // Gives each item of an array as it is written. False at the first fault. It ends the last parse.
  bool visit_items(std::string_view array, const std::function<void(std::string_view item)>& visit);

  // Empty if there is none. It ends the last parse.
  std::string_view first_item(std::string_view array);

  // Valid while the body is, until the next parse or trim.
  const Node& operator[](std::string_view key) const;

  // Frees the buffers if a huge body made them grow.
  void trim();

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace warmroute::prompt
