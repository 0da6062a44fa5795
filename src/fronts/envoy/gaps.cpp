#include "fronts/envoy/gaps.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apis/credentials.hpp"
#include "features/access/access.hpp"

namespace warmroute::envoy {
namespace {

std::string bypassed(const config::Settings& settings, const config::Pool& own, const pool::Pool& pool) {
  std::vector<std::string_view> names;
  if (own.response_cache.ttl > Duration::zero()) names.emplace_back("response_cache");
  if (settings.keep_open_interval > Duration::zero()) names.emplace_back("keep_open_interval");
  if (std::ranges::any_of(pool.members.backends(), [](const auto& backend) { return backend->url.secure; })) {
    names.emplace_back("TLS to https:// backends (give Envoy's cluster a transport_socket)");
  }
  if (names.empty()) return "";
  return fmt::format("requests that come through Envoy go without: {}", fmt::join(names, ", "));
}

constexpr const char* untrusted_port_advice =
    "give endpoint_picker.tls.client_ca_file, or set endpoint_picker.trust_network: true if only Envoy can reach it";

bool is_open_to_others(const config::EndpointPicker& picker) {
  const std::string& host = picker.listen.host;
  const bool is_private = host == "localhost" || host == "::1" || host.starts_with("127.");
  return !is_private && !picker.trust_network && picker.tls.ca_file.empty();
}

std::string withheld_key(const config::Settings& settings, const config::Pool& own) {
  const bool lends = !settings.tenants.empty() || !settings.access_keys.empty() || own.lend_api_key;
  if (own.api_key.empty() || !lends || !is_open_to_others(settings.endpoint_picker)) return "";
  return fmt::format(
      "the picker refuses requests for this pool, since whoever reaches its port could learn the pool's key; {}",
      untrusted_port_advice);
}

}  // namespace

std::optional<wire::Problem> refuse_to_tell_key(const Request& request) {
  const std::string& key = request.lease().backend()->api_key;
  if (key.empty() || !is_open_to_others(request.settings().endpoint_picker)) return std::nullopt;
  if (!features::is_vouched_for(request) || apis::presents_key(request.client.request(), key)) return std::nullopt;
  return wire::Problem{
      403, "picker_not_trusted",
      fmt::format(
          "Whoever reaches the endpoint picker's port could learn this pool's key. In the gateway's settings, {}.",
          untrusted_port_advice)};
}

wire::Problem wrong_body_mode() {
  return {500, "wrong_body_mode",
          "The endpoint picker needs request_body_mode and response_body_mode FULL_DUPLEX_STREAMED in the "
          "processing_mode of Envoy's ext_proc filter."};
}

void warn_of_gaps(const runtime::Snapshot& snapshot) {
  const config::Settings& settings = *snapshot.settings;
  for (const config::Pool& own : settings.pools) {
    pool::Pool* pool = snapshot.directory.pool_named(own.name);
    if (pool == nullptr) continue;
    pool->warnings.set("not_through_picker", bypassed(settings, own, *pool));
    pool->warnings.set("picker_tells_key", withheld_key(settings, own));
  }
}

}  // namespace warmroute::envoy
