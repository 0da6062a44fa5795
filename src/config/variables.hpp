#pragma once

#include <functional>
#include <optional>
#include <string>

#include "config/schema.hpp"

namespace warmroute::config {

// A scalar's text, with the file's ${NAME} and ${NAME:-DEFAULT} filled in. Nothing after a mistake, which it reports.
// In a file of version 1, a text that `is_valid` as it stands keeps that meaning.
std::optional<std::string> filled_in(const Node& node, const Shape& shape, const Reading& reading,
                                     const std::function<bool(const std::string&)>& is_valid);

}  // namespace warmroute::config
