#include "prompt/usage_option.hpp"

#include "prompt/format.hpp"

namespace warmroute::prompt {
namespace {

bool is_off(std::string_view json) { return json.empty() || json == "false" || json == "null"; }

}  // namespace

std::optional<Splice> splice_to_ask_for_usage(std::string_view body) {
  JsonTree tree;
  std::array<std::string_view, 2> found;
  if (!tree.locate(body, keys("stream", "stream_options"), found)) return std::nullopt;
  const auto [stream, options] = found;
  if (stream != "true") return std::nullopt;
  if (options.empty()) return appending_member(body, body, R"("stream_options":{"include_usage":true})");
  if (options == "null") return replacing(options, body, R"({"include_usage":true})");

  if (!tree.locate(options, keys("include_usage", "continuous_usage_stats"), found)) return std::nullopt;
  const auto [include_usage, continuous] = found;
  // With the second, vLLM would add usage to every event.
  if (!is_off(include_usage) || !is_off(continuous)) return std::nullopt;
  if (include_usage.empty()) return appending_member(options, body, R"("include_usage":true)");
  return replacing(include_usage, body, "true");
}

}  // namespace warmroute::prompt
