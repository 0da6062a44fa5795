#include "config/mistakes.hpp"

#include <fmt/format.h>

#include <vector>

namespace warmroute::config {

void Mistakes::add(const Place& place, const std::string& message) {
  const auto where = describe(place);
  found_.emplace(place.line, where.empty() ? message : fmt::format("{}: {}", where, message));
}

std::string Mistakes::describe(const Place& place) const {
  if (!place.origin.empty()) return place.origin;
  return place.line == 0 ? file_ : fmt::format("{}:{}", file_, place.line);
}

Error Mistakes::to_error() const {
  constexpr std::size_t shown_max = 50;
  std::vector<std::string> lines;
  for (const auto& [line, message] : found_) {
    if (lines.size() == shown_max) {
      lines.push_back(fmt::format("and {} more", found_.size() - shown_max));
      break;
    }
    lines.push_back(message);
  }
  return {fmt::format("{}", fmt::join(lines, "\n"))};
}

}  // namespace warmroute::config
