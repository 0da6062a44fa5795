#include "apis/apis.hpp"

#include <algorithm>

namespace warmroute::apis {

std::unique_ptr<Call> call_for(const Call::Context& context) {
  for (const auto api : all_apis) {
    if (auto call = api(context)) return call;
  }
  return std::make_unique<Call>(context, Route());
}

std::string_view bare_path(const net::Head& request) {
  std::string_view path = request.path();
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  return path;
}

std::string_view take_segment(std::string_view& path) {
  if (!path.starts_with('/')) return {};
  const std::string_view segment = path.substr(1, std::min(path.find('/', 1), path.size()) - 1);
  path.remove_prefix(1 + segment.size());
  return segment;
}

wire::Problem stream_failure(std::string_view events) {
  constexpr std::size_t bytes_shown_max = 2000;
  events.remove_prefix(events.size() - std::min(events.size(), bytes_shown_max));
  return {502, "replica_failed", "The model's stream reported an error: " + std::string(events)};
}

}  // namespace warmroute::apis
