#include "wire/endpoint_slices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>
#include <tuple>

#include "base/json.hpp"

namespace warmroute::wire {
namespace {

constexpr std::size_t object_name_bytes_max = 253;
constexpr std::size_t api_token_bytes_max = 8192;
constexpr std::size_t status_message_bytes_max = 400;
constexpr std::size_t slice_ports_max = 100;

// Empty if it is missing, no string, or too long to be what it should.
std::string api_text(const Json& value, std::size_t bytes_max = object_name_bytes_max) {
  const auto text = json_as<std::string_view>(value).value_or("");
  return std::string(text.size() <= bytes_max ? text : "");
}

std::optional<EndpointSlice::Endpoint> read_endpoint(const Json& entry) {
  const auto hosts = json_items(json_at(entry, "addresses"));
  if (hosts.empty()) return std::nullopt;
  auto address = parse_host_port(to_string(HostPort{.host = api_text(hosts.front()), .port = 1}));
  if (!address) return std::nullopt;
  return EndpointSlice::Endpoint{
      .host = std::move(address->host),
      .pod = api_text(json_at(entry, "targetRef", "name")),
      .uid = api_text(json_at(entry, "targetRef", "uid")),
      .ready = json_as<bool>(json_at(entry, "conditions", "ready")).value_or(true),
      .terminating = json_as<bool>(json_at(entry, "conditions", "terminating")).value_or(false)};
}

EndpointSlice read_slice(const Json& object) {
  EndpointSlice slice;
  for (const Json& port : json_items(json_at(object, "ports"))) {
    const auto number = json_as<std::uint16_t>(json_at(port, "port")).value_or(0);
    const std::string protocol = api_text(json_at(port, "protocol"));
    if (number == 0 || (!protocol.empty() && protocol != "TCP") || slice.ports.size() == slice_ports_max) continue;
    slice.ports.push_back({.name = api_text(json_at(port, "name")), .number = number});
  }
  for (const Json& entry : json_items(json_at(object, "endpoints"))) {
    if (auto endpoint = read_endpoint(entry)) slice.endpoints.push_back(std::move(*endpoint));
  }
  return slice;
}

std::string status_message(const Json& status) {
  return std::string(
      json_as<std::string_view>(json_at(status, "message")).value_or("").substr(0, status_message_bytes_max));
}

// 0 if the slice has no such port.
std::uint16_t port_in(const EndpointSlice& slice, std::string_view wanted) {
  if (wanted.empty()) return slice.ports.size() == 1 ? slice.ports.front().number : 0;
  std::uint16_t number = 0;
  if (std::from_chars(wanted.begin(), wanted.end(), number).ptr != wanted.end()) number = 0;
  if (slice.ports.empty()) return number;  // a headless Service need not name any
  const auto found = std::ranges::find_if(
      slice.ports, [&](const EndpointSlice::Port& port) { return port.name == wanted || port.number == number; });
  return found == slice.ports.end() ? 0 : found->number;
}

Error no_port_in(const EndpointSlice& slice, std::string_view wanted) {
  if (slice.ports.empty()) return {"its pods list no TCP port; give the engines' port number in kubernetes.port"};
  std::vector<std::string> ports;
  ports.reserve(slice.ports.size());
  for (const auto& [name, number] : slice.ports) {
    ports.push_back(name.empty() ? std::to_string(number) : fmt::format("{} ({})", name, number));
  }
  const auto cause = wanted.empty() ? "several ports" : fmt::format("no port {}", wanted);
  return {fmt::format("its pods have {}; give one of these in kubernetes.port: {}", cause, fmt::join(ports, ", "))};
}

struct Sighting {
  const EndpointSlice::Endpoint* endpoint;
  std::uint16_t port;

  // Least is best. A pod that is terminating may have passed its address on, and engines often listen on IPv4 alone.
  [[nodiscard]] auto order() const {
    const auto& [host, pod, uid, ready, terminating] = *endpoint;
    return std::tuple(terminating, !ready, host.find(':') != std::string::npos, std::string_view(host), port,
                      std::string_view(uid));
  }
};

// Slices overlap while an endpoint moves between them, and a dual-stack pod is in one of each family.
std::vector<ServicePod> distinct_pods(std::vector<Sighting> sightings) {
  std::ranges::sort(sightings, {}, &Sighting::order);
  std::set<std::string_view> terminating;
  for (const Sighting& each : sightings) {
    if (each.endpoint->terminating && !each.endpoint->uid.empty()) terminating.insert(each.endpoint->uid);
  }
  std::set<std::string_view> uids;
  std::set<std::pair<std::string_view, std::uint16_t>> addresses;
  std::vector<ServicePod> pods;
  for (const auto& [endpoint, port] : sightings) {
    // No pod comes back from terminating, so the other sighting is the stale one.
    if (!endpoint->terminating && terminating.contains(endpoint->uid)) continue;
    if (!endpoint->uid.empty() && !uids.insert(endpoint->uid).second) continue;
    if (!addresses.emplace(endpoint->host, port).second) continue;
    pods.push_back({.address = {.host = endpoint->host, .port = port},
                    .name = endpoint->pod,
                    .uid = endpoint->uid,
                    .takes_requests = endpoint->ready && !endpoint->terminating});
  }
  return pods;
}

}  // namespace

Result<SlicePage> parse_slice_page(std::string_view body) {
  const Json root = parse_json(body);
  SlicePage page{.resource_version = api_text(json_at(root, "metadata", "resourceVersion")),
                 .next = api_text(json_at(root, "metadata", "continue"), api_token_bytes_max)};
  if (api_text(json_at(root, "kind")) != "EndpointSliceList" || page.resource_version.empty()) {
    return Error{"the answer is no list of EndpointSlices; check kubernetes.api_server"};
  }
  for (const Json& item : json_items(json_at(root, "items"))) {
    page.slices[api_text(json_at(item, "metadata", "name"))] = read_slice(item);
  }
  return page;
}

ApiStatus parse_api_status(unsigned http_status, std::string_view body) {
  return {.code = http_status, .message = status_message(parse_json(body))};
}

Result<SliceEvent> parse_slice_event(std::string_view line) {
  const Json root = parse_json(line);
  const Json& object = json_at(root, "object");
  const std::string type = api_text(json_at(root, "type"));
  if (type == "ERROR") {
    const auto code = json_as<unsigned>(json_at(object, "code")).value_or(0);
    return SliceEvent{.kind = SliceEvent::Kind::error, .error = {.code = code, .message = status_message(object)}};
  }
  SliceEvent event{.resource_version = api_text(json_at(object, "metadata", "resourceVersion")),
                   .name = api_text(json_at(object, "metadata", "name"))};
  const bool changed = type == "ADDED" || type == "MODIFIED";
  const bool about_slice = (changed || type == "DELETED") && !event.name.empty();
  if (event.resource_version.empty() || (!about_slice && type != "BOOKMARK")) {
    return Error{"the watch sent something that is no event of an EndpointSlice"};
  }
  if (about_slice) event.kind = changed ? SliceEvent::Kind::changed : SliceEvent::Kind::deleted;
  if (changed) event.slice = read_slice(object);
  return event;
}

std::string label_of(std::string_view object, std::string_view key) {
  const Json root = parse_json(object);
  return api_text(json_at(json_at(root, "metadata", "labels"), key));
}

Result<std::vector<ServicePod>> pods_of(const EndpointSlices& slices, std::string_view port) {
  std::vector<Sighting> sightings;
  const EndpointSlice* without_port = nullptr;
  for (const auto& [name, slice] : slices) {
    if (slice.endpoints.empty()) continue;
    const std::uint16_t number = port_in(slice, port);
    if (number != 0) {
      for (const auto& endpoint : slice.endpoints) sightings.push_back({.endpoint = &endpoint, .port = number});
    } else if (port.empty() && slice.ports.size() > 1) {
      return no_port_in(slice, port);
    } else {
      without_port = &slice;  // pods that lack a named port are in slices of their own
    }
  }
  if (sightings.empty() && without_port != nullptr) return no_port_in(*without_port, port);
  return distinct_pods(std::move(sightings));
}

}  // namespace warmroute::wire
