#include "config/node.hpp"

#include <algorithm>

namespace warmroute::config {
namespace {

auto* last_entry(auto& children, std::string_view name) {
  const auto found = std::ranges::find(children.rbegin(), children.rend(), name, &Node::key);
  return found == children.rend() ? nullptr : &*found;
}

}  // namespace

const Node* Node::find(std::string_view name) const { return last_entry(children, name); }
Node* Node::find(std::string_view name) { return last_entry(children, name); }

}  // namespace warmroute::config
