#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::config {

// The known word that `typed` is a likely slip for. Case, and '-' against '_', make no difference.
std::optional<std::string> closest(std::string_view typed, const std::vector<std::string>& known);

// `; did you mean "policy"?`, or nothing.
std::string did_you_mean(const std::optional<std::string>& word);

// A mistyped name, fit for a message: quoted, escaped, and cut where a value (perhaps a secret) would begin.
std::string quote(std::string_view typed);

}  // namespace warmroute::config
