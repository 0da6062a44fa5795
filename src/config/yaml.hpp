#pragma once

#include <optional>
#include <string>

#include "config/mistakes.hpp"
#include "config/node.hpp"

namespace warmroute::config {

// The text's one document, with aliases and merge keys expanded. Nothing if the mistakes leave no tree to read.
std::optional<Node> parse_yaml(const std::string& text, Mistakes& mistakes);

}  // namespace warmroute::config
