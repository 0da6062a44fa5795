#include "config/shape.hpp"

namespace warmroute::config {

std::vector<const Shape*> flagged_options(const Shape& shape) {
  std::vector<const Shape*> found;
  if (!shape.flag.empty()) found.push_back(&shape);
  for (const auto& child : shape.children) {
    const auto below = flagged_options(child);
    found.insert(found.end(), below.begin(), below.end());
  }
  return found;
}

}  // namespace warmroute::config
