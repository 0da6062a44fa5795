#include "proxy/control_paths.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/percent.hpp"
#include "proxy/apis/apis.hpp"

// Servers differ in how they resolve a path, so only one that needs no resolving is known.

namespace warmroute::proxy {
namespace {

// clang-format off
// Of vLLM, SGLang, llama.cpp and Ollama, each with or without /v1. "*" is one name. docs/security.md lists them too.
constexpr auto posted_paths = std::to_array<std::string_view>({
    "/actions/generations", "/api/chat", "/api/embed", "/api/embeddings", "/api/generate", "/api/show",
    "/apply-template", "/audio/speech", "/audio/transcriptions", "/audio/translations", "/chat/completions",
    "/chat/completions/batch", "/chat/completions/derender", "/chat/completions/input_tokens",
    "/chat/completions/render", "/classify", "/cohere/v2/chat", "/cohere/v2/chat/render", "/completion", "/completions",
    "/completions/derender", "/completions/render", "/conversations", "/conversations/*", "/conversations/*/items",
    "/decisions", "/detokenize", "/embedding", "/embeddings", "/encode", "/generate", "/generative_scoring",
    "/images/edits", "/images/generations", "/inference/v1/generate", "/infill", "/invocations", "/meshes", "/messages",
    "/messages/count_tokens", "/messages/render", "/parse_function_call", "/ping", "/pooling", "/rerank", "/reranking",
    "/responses", "/responses/*/cancel", "/responses/compact", "/responses/input_tokens", "/responses/render", "/score",
    "/separate_reasoning", "/systemone", "/tokenize", "/v2/embed", "/v2/rerank", "/vertex_generate", "/videos"});

// SGLang takes these either way.
constexpr auto put_paths = std::to_array<std::string_view>({
    "/classify", "/encode", "/generate", "/rerank"});

// Lists of stored things are missing, since they would show other users' ids.
constexpr auto read_paths = std::to_array<std::string_view>({
    "", "/actions/metadata", "/api/ps", "/api/tags", "/api/version", "/conversations/*", "/conversations/*/items",
    "/conversations/*/items/*", "/get_model_info", "/health", "/health_generate", "/images/*/content", "/meshes/*",
    "/meshes/*/content", "/model_info", "/models", "/models/*", "/models/*/*", "/ping", "/ready", "/readyz",
    "/responses/*", "/responses/*/input_items", "/tokenizer_info", "/version", "/videos/*", "/videos/*/content"});

constexpr auto deleted_paths = std::to_array<std::string_view>({
    "/conversations/*", "/conversations/*/items/*", "/meshes/*", "/responses/*", "/videos/*"});
// clang-format on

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

}  // namespace

bool is_known_route(const net::Head& request) {
  const std::string_view path = bare_path(request);
  const std::string_view method = request.method;
  if (method == "POST" && path == "/chat/completions") return true;  // most are
  const auto is_in = [path](std::span<const std::string_view> patterns) {
    return std::ranges::any_of(patterns, [path](std::string_view pattern) { return fits_pattern(path, pattern); });
  };
  if (method == "POST") return is_in(posted_paths);
  if (method == "GET" || method == "HEAD") return is_in(read_paths);
  if (method == "PUT") return is_in(put_paths);
  if (method == "DELETE") return is_in(deleted_paths);
  return method == "OPTIONS" && (is_in(posted_paths) || is_in(read_paths));
}

// Only a plainly written path is sure to stay below an allowed one.
bool is_allowed_path(std::string_view path, std::span<const std::string> allow_paths) {
  if (path.find_first_of("%\\;#") != std::string_view::npos || path.find("..") != std::string_view::npos) return false;
  return std::ranges::any_of(allow_paths, [&](std::string_view allowed) {
    if (allowed.ends_with('/')) allowed.remove_suffix(1);
    return path.starts_with(allowed) && (path.size() == allowed.size() || path[allowed.size()] == '/');
  });
}

std::optional<wire::Problem> refuse_control_path(const net::Head& request, std::span<const std::string> allow_paths) {
  if (is_known_route(request) || is_allowed_path(request.path(), allow_paths)) return std::nullopt;
  return wire::Problem{403, "path_not_allowed",
                       "The gateway forwards only known inference and read-only routes, since others may control an "
                       "engine. Check the method and the path, or list the path in the gateway's allow_paths setting."};
}

}  // namespace warmroute::proxy
