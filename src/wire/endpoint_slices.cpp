#include "wire/endpoint_slices.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <set>
#include <tuple>

namespace warmroute::wire {
namespace {

using ApiValue = simdjson::simdjson_result<simdjson::dom::element>;

constexpr std::size_t object_name_bytes_max = 253;
constexpr std::size_t api_token_bytes_max = 8192;
constexpr std::size_t status_message_bytes_max = 400;
constexpr std::size_t slice_ports_max = 100;

// Empty if it is missing, no string, or too long to be what it should.
std::string api_text(ApiValue value, std::size_t bytes_max = object_name_bytes_max) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS && text.size() <= bytes_max ? std::string(text) : std::string();
}

template <class T>
T api_value_or(ApiValue value, T otherwise) {
  T found{};
  return value.get(found) == simdjson::SUCCESS ? found : otherwise;
}

// An empty list may be written as null, or left out.
template <class Visit>
void for_each_item(ApiValue list, Visit visit) {
  simdjson::dom::array items;
  if (list.get(items) != simdjson::SUCCESS) return;
  for (const simdjson::dom::element item : items) visit(item);
}

std::optional<EndpointSlice::Endpoint> read_endpoint(simdjson::dom::element entry) {
  const std::string host = api_text(entry["addresses"].at(0));
  auto address = parse_host_port(to_string(HostPort{.host = host, .port = 1}));
  if (!address) return std::nullopt;
  return EndpointSlice::Endpoint{.host = std::move(address->host),
                                 .pod = api_text(entry["targetRef"]["name"]),
                                 .uid = api_text(entry["targetRef"]["uid"]),
                                 .ready = api_value_or(entry["conditions"]["ready"], true),
                                 .terminating = api_value_or(entry["conditions"]["terminating"], false)};
}

EndpointSlice read_slice(ApiValue object) {
  EndpointSlice slice;
  for_each_item(object["ports"], [&](simdjson::dom::element port) {
    const auto number = api_value_or<std::uint64_t>(port["port"], 0);
    const std::string protocol = api_text(port["protocol"]);
    if (number == 0 || number > std::numeric_limits<std::uint16_t>::max()) return;
    if ((!protocol.empty() && protocol != "TCP") || slice.ports.size() == slice_ports_max) return;
    slice.ports.push_back({.name = api_text(port["name"]), .number = static_cast<std::uint16_t>(number)});
  });
  for_each_item(object["endpoints"], [&](simdjson::dom::element entry) {
    if (auto endpoint = read_endpoint(entry)) slice.endpoints.push_back(std::move(*endpoint));
  });
  return slice;
}

std::string status_message(ApiValue status) {
  return std::string(api_value_or(status["message"], std::string_view()).substr(0, status_message_bytes_max));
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
  simdjson::dom::parser parser;
  const simdjson::padded_string padded(body);
  ApiValue root = parser.parse(padded);
  SlicePage page{.resource_version = api_text(root["metadata"]["resourceVersion"]),
                 .next = api_text(root["metadata"]["continue"], api_token_bytes_max)};
  if (api_text(root["kind"]) != "EndpointSliceList" || page.resource_version.empty()) {
    return Error{"the answer is no list of EndpointSlices; check kubernetes.api_server"};
  }
  for_each_item(root["items"], [&](simdjson::dom::element item) {
    page.slices[api_text(item["metadata"]["name"])] = read_slice(simdjson::dom::element(item));
  });
  return page;
}

ApiStatus parse_api_status(unsigned http_status, std::string_view body) {
  simdjson::dom::parser parser;
  const simdjson::padded_string padded(body);
  return {.code = http_status, .message = status_message(parser.parse(padded))};
}

Result<SliceEvent> parse_slice_event(std::string_view line) {
  simdjson::dom::parser parser;
  const simdjson::padded_string padded(line);
  ApiValue root = parser.parse(padded);
  ApiValue object = root["object"];
  const std::string type = api_text(root["type"]);
  if (type == "ERROR") {
    const auto code = static_cast<unsigned>(api_value_or<std::uint64_t>(object["code"], 0));
    return SliceEvent{.kind = SliceEvent::Kind::error, .error = {.code = code, .message = status_message(object)}};
  }
  SliceEvent event{.resource_version = api_text(object["metadata"]["resourceVersion"]),
                   .name = api_text(object["metadata"]["name"])};
  const bool changed = type == "ADDED" || type == "MODIFIED";
  const bool about_slice = (changed || type == "DELETED") && !event.name.empty();
  if (event.resource_version.empty() || (!about_slice && type != "BOOKMARK")) {
    return Error{"the watch sent something that is no event of an EndpointSlice"};
  }
  if (about_slice) event.kind = changed ? SliceEvent::Kind::changed : SliceEvent::Kind::deleted;
  if (changed) event.slice = read_slice(object);
  return event;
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
