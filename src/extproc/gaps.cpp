#include "extproc/gaps.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace warmroute::extproc {
namespace {

std::string bypassed(const config::Settings& settings, const config::Pool& own, const runtime::Pool& pool) {
  std::vector<std::string_view> names;
  if (own.response_cache.ttl > Duration::zero()) names.emplace_back("response_cache");
  if (settings.keep_open_interval > Duration::zero()) names.emplace_back("keep_open_interval");
  if (std::ranges::any_of(pool.backends(), [](const auto& backend) { return backend->url.secure; })) {
    names.emplace_back("TLS to https:// backends (give Envoy's cluster a transport_socket)");
  }
  if (names.empty()) return "";
  return fmt::format("requests that come through Envoy go without: {}", fmt::join(names, ", "));
}

}  // namespace

std::optional<wire::Problem> refuse_proxy_only(std::string_view model, const config::Settings& settings) {
  const bool is_router = !settings.routers.empty() && model.starts_with(config::router_prefix);
  const bool is_cascade = !settings.cascades.empty() && model.starts_with(config::cascade_prefix);
  if (!is_router && !is_cascade) return std::nullopt;
  return wire::Problem{400, "not_through_picker",
                       "Routers and cascades call more than one model, which the endpoint picker cannot. Name a model, "
                       "or send the request to the gateway's own port."};
}

wire::Problem wrong_body_mode() {
  return {500, "wrong_body_mode",
          "The endpoint picker needs request_body_mode and response_body_mode FULL_DUPLEX_STREAMED in the "
          "processing_mode of Envoy's ext_proc filter."};
}

void warn_of_gaps(const runtime::Snapshot& snapshot) {
  const config::Settings& settings = *snapshot.settings;
  for (const config::Pool& own : settings.pools) {
    runtime::Pool* pool = snapshot.directory.pool_named(own.name);
    if (pool == nullptr) continue;
    pool->set_warning("not_through_picker", bypassed(settings, own, *pool));
  }
}

}  // namespace warmroute::extproc
