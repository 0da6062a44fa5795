#include "apis/control_paths.hpp"

#include <algorithm>
#include <cctype>

#include "apis/apis.hpp"
#include "base/percent.hpp"
#include "engines/kind.hpp"

// Servers differ in how they resolve a path, so only one that needs no resolving is known.

namespace warmroute::apis {
namespace {

// Decoded, it cannot lead out of its folder.
bool is_plain_name(std::string_view segment) {
  const std::string name = percent_decoded(segment);
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-.:@+=/").find(c) != std::string::npos;
  };
  return !name.empty() && name.front() != '.' && name.front() != '/' && name.find("..") == std::string::npos &&
         std::ranges::all_of(name, is_plain);
}

bool fits_pattern(std::string_view path, std::string_view pattern) {
  for (auto star = pattern.find('*'); star != std::string_view::npos; star = pattern.find('*')) {
    if (!path.starts_with(pattern.substr(0, star))) return false;
    const std::string_view name = path.substr(star, path.find('/', star) - star);
    if (!is_plain_name(name)) return false;
    path.remove_prefix(star + name.size());
    pattern.remove_prefix(star + 1);
  }
  return path == pattern;
}

bool has_route(const engines::Routes& known, std::string_view method, std::string_view path) {
  const auto is_in = [path](engines::Paths patterns) {
    return std::ranges::any_of(patterns, [path](std::string_view pattern) { return fits_pattern(path, pattern); });
  };
  if (method == "POST") return is_in(known.posted);
  if (method == "GET" || method == "HEAD") return is_in(known.read);
  if (method == "PUT") return is_in(known.put);
  if (method == "DELETE") return is_in(known.deleted);
  return method == "OPTIONS" && (is_in(known.posted) || is_in(known.read));
}

}  // namespace

bool is_known_route(const Call& call) {
  if (call.route().api == prompt::Api::own) return true;
  const net::Head& request = call.request();
  const std::string_view path = bare_path(request);
  const std::string_view method = request.method;
  if (method == "POST" && path == "/chat/completions") return true;  // most are
  const auto is_of_kind = [&](const engines::Kind* kind) { return has_route(kind->routes, method, path); };
  return has_route(engines::common_routes, method, path) || std::ranges::any_of(engines::kinds(), is_of_kind);
}

// Only a plainly written path is sure to stay below an allowed one.
bool is_allowed_path(std::string_view path, std::span<const std::string> allow_paths) {
  if (path.find_first_of("%\\;#") != std::string_view::npos || path.find("..") != std::string_view::npos) return false;
  return std::ranges::any_of(allow_paths, [&](std::string_view allowed) {
    if (allowed.ends_with('/')) allowed.remove_suffix(1);
    return path.starts_with(allowed) && (path.size() == allowed.size() || path[allowed.size()] == '/');
  });
}

std::optional<wire::Problem> refuse_control_path(const Call& call, std::span<const std::string> allow_paths) {
  if (is_known_route(call) || is_allowed_path(call.request().path(), allow_paths)) return std::nullopt;
  return wire::Problem{403, "path_not_allowed",
                       "The gateway forwards only known inference and read-only routes, since others may control an "
                       "engine. Check the method and the path, or list the path in the gateway's allow_paths setting."};
}

}  // namespace warmroute::apis
