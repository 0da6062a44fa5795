#pragma once

#include "config/load.hpp"
#include "config/node.hpp"
#include "config/shape.hpp"

namespace warmroute::config {

// Adds flags and variables to the file's tree, wherever `shape` has their option. Those for backends go to the pool
// "default" alone, which is added if the file has none.
void apply_overrides(const Sources& sources, const Shape& shape, Node& root);

}  // namespace warmroute::config
