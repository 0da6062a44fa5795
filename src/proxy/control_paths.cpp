#include "proxy/control_paths.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/percent.hpp"

// Servers differ in how they resolve a path, so we resolve nothing: one control name in any segment is enough.

namespace warmroute::proxy {
namespace {

// Of vLLM, SGLang and llama.cpp. docs/security.md lists them too.
constexpr auto control_names = std::to_array<std::string_view>({"adapters",
                                                                "collective_rpc",
                                                                "configure_logging",
                                                                "continue_generation",
                                                                "cors-proxy",
                                                                "dumper",
                                                                "freeze_gc",
                                                                "get_load",
                                                                "get_world_size",
                                                                "is_paused",
                                                                "is_sleeping",
                                                                "kv_event_sources",
                                                                "load",
                                                                "loads",
                                                                "lora-adapters",
                                                                "metrics",
                                                                "pause",
                                                                "pause_generation",
                                                                "pd_role_switch",
                                                                "props",
                                                                "resume",
                                                                "set_trace_level",
                                                                "sleep",
                                                                "slots",
                                                                "slow_down",
                                                                "tools",
                                                                "unload",
                                                                "wake_up",
                                                                "weights_checker"});

// These families gain members with every release.
constexpr auto control_fragments = std::to_array<std::string_view>(
    {"_cache", "_profile", "_weight", "abort_request", "elastic_ep", "expert_distribution", "external_corp", "hicache",
     "internal_state", "lora_adapter", "memory_occupation", "remote_instance", "server_info"});

constexpr std::string_view separators{"/\\;?#\0\t\r\n ", 10};
constexpr int decodings_max = 4;  // each proxy on the way to the engine may undo one

bool is_control_segment(std::string_view segment) {
  const auto is_within = [&](std::string_view fragment) { return segment.find(fragment) != std::string_view::npos; };
  return std::ranges::count(control_names, segment) > 0 || std::ranges::any_of(control_fragments, is_within);
}

bool is_control(const net::Head& request) {
  std::string path(request.path());
  for (int round = 0; round < decodings_max && path.find('%') != std::string::npos; ++round) {
    path = percent_decoded(path);
  }
  std::ranges::transform(path, path.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });

  // llama.cpp lists its models at /models, and also downloads and deletes them there.
  const bool only_reads = request.method == "GET" || request.method == "HEAD" || request.method == "OPTIONS";
  for (std::string_view rest = path; !rest.empty();) {
    const auto segment = rest.substr(0, rest.find_first_of(separators));
    if (is_control_segment(segment) || (segment == "models" && !only_reads)) return true;
    rest.remove_prefix(std::min(segment.size() + 1, rest.size()));
  }
  return false;
}

}  // namespace

// Only a plainly written path is sure to stay below an allowed one.
bool is_allowed_path(std::string_view path, std::span<const std::string> allow_paths) {
  if (path.find_first_of("%\\;#") != std::string_view::npos || path.find("..") != std::string_view::npos) return false;
  return std::ranges::any_of(allow_paths, [&](std::string_view allowed) {
    if (allowed.ends_with('/')) allowed.remove_suffix(1);
    return path.starts_with(allowed) && (path.size() == allowed.size() || path[allowed.size()] == '/');
  });
}

std::optional<wire::Problem> refuse_control_path(const net::Head& request, std::span<const std::string> allow_paths) {
  const auto path = request.path();
  if (path == "/v1/chat/completions" || path == "/v1/completions") return std::nullopt;
  if (!is_control(request) || is_allowed_path(path, allow_paths)) return std::nullopt;
  return wire::Problem{403, "path_not_allowed",
                       "This path controls or inspects an engine, so the gateway does not forward it. Call the engine "
                       "itself, or list the path in the gateway's allow_paths setting."};
}

}  // namespace warmroute::proxy
