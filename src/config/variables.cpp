#include "config/variables.hpp"

#include <fmt/core.h>

namespace warmroute::config {
namespace {

constexpr std::uint32_t first_version_with_variables = 2;

// `reference` is what stands between the braces.
Result<std::string> value_of_reference(std::string_view reference, const Environment& environment) {
  const auto separator = reference.find(":-");
  const std::string name(reference.substr(0, separator));
  constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  if (name.empty() || name.find_first_not_of(letters) != std::string::npos ||
      reference.find("${") != std::string::npos) {
    return Error{"write a variable as ${NAME} or ${NAME:-DEFAULT}, and a plain ${ as $${"};
  }
  const auto found = environment.find(name);
  if (found != environment.end() && !found->second.empty()) return found->second;
  if (separator != std::string_view::npos) return std::string(reference.substr(separator + 2));
  return Error{fmt::format("the variable {0} is not set; export it, or write ${{{0}:-DEFAULT}}", name)};
}

Result<std::string> expand(std::string_view text, const Environment& environment) {
  std::string expanded;
  for (auto start = text.find("${"); start != std::string_view::npos; start = text.find("${")) {
    const bool is_escaped = start > 0 && text[start - 1] == '$';
    expanded += text.substr(0, start);
    text.remove_prefix(start + 2);
    if (is_escaped) {
      expanded += '{';
      continue;
    }
    const auto end = text.find('}');
    if (end == std::string_view::npos) return Error{"a ${ is not closed; write ${NAME}, or $${ for the plain text"};
    auto value = value_of_reference(text.substr(0, end), environment);
    if (!value) return value;
    expanded += *value;
    text.remove_prefix(end + 1);
  }
  return expanded.append(text);
}

}  // namespace

std::optional<std::string> filled_in(const Node& node, const Shape& shape, const Reading& reading,
                                     const std::function<bool(const std::string&)>& is_valid) {
  if (!expect(node, Node::Kind::scalar, shape, reading)) return std::nullopt;
  if (!node.place.origin.empty() || node.text.find("${") == std::string::npos) return node.text;
  if (reading.version < first_version_with_variables && is_valid(node.text)) {
    reading.mistakes->advise(
        node.place,
        "${...} is taken as it is written here; put \"version: 2\" at the top of the file to have it filled in");
    return node.text;
  }
  auto expanded = expand(node.text, *reading.environment);
  if (expanded) return std::move(*expanded);
  reject(node, shape, reading, expanded.error().message);
  return std::nullopt;
}

}  // namespace warmroute::config
