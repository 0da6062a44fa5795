#pragma once

#include <span>
#include <string_view>

#include "prompt/block_builder.hpp"
#include "prompt/json_tree.hpp"

// How JSON other than plain text enters a fingerprint. None of it depends on indentation or escapes.
namespace warmroute::prompt {

// One hash of a whole value, whatever the order of its keys, without its own cache markers.
Hash digest(const Node& node);

// The size of the strings and numbers in a value, without its cache markers.
std::uint64_t text_bytes(const Node& node);

// Marks the chain with an option, if it is set. It weighs nothing.
void add_option(std::string_view key, const Node& value, BlockBuilder& out);

// Marks the chain with those of the body's members that are set.
void add_options(const JsonTree& body, std::span<const std::string_view> keys, BlockBuilder& out);

// A string as its text. Anything else as a template would print it: key order matters, and punctuation has weight.
void add_value(const Node& node, BlockBuilder& out);

// A list of tools or documents, without cache markers. It ends a block.
// With `only`, it has just the tools of that name.
void add_definitions(const Node& list, BlockBuilder& out, std::string_view only = {});

// Of a tool, or of the choice of one.
inline std::string_view tool_name(const Node& tool) {
  const Node& name = tool["function"]["name"];
  return name.empty() ? tool["name"].text : name.text;
}

}  // namespace warmroute::prompt
