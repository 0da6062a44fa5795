#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"
#include "base/result.hpp"

// Kubernetes' EndpointSlices (discovery.k8s.io/v1), as its API server lists and watches them.
namespace warmroute::wire {

struct EndpointSlice {
  struct Port {
    std::string name;
    std::uint16_t number = 0;
  };
  struct Endpoint {
    std::string host;
    std::string pod;  // empty without a targetRef, as is the next
    std::string uid;
    bool ready = true;
    bool terminating = false;
  };

  std::vector<Port> ports;  // of TCP alone
  std::vector<Endpoint> endpoints;
};

// By name.
using EndpointSlices = std::map<std::string, EndpointSlice>;

struct SlicePage {
  EndpointSlices slices;
  std::string resource_version;
  std::string next;  // the token that continues the list; empty on its last page
};

Result<SlicePage> parse_slice_page(std::string_view body);

// Why the API server refused a call or ended a watch.
struct ApiStatus {
  unsigned code = 0;
  std::string message;  // may be empty
};

ApiStatus parse_api_status(unsigned http_status, std::string_view body);

struct SliceEvent {
  enum class Kind : std::uint8_t { changed, deleted, bookmark, error };

  Kind kind = Kind::bookmark;
  std::string resource_version;
  std::string name;
  EndpointSlice slice;
  ApiStatus error;
};

// One line of a watch.
Result<SliceEvent> parse_slice_event(std::string_view line);

// Of any object. Empty if it has no such label.
std::string label_of(std::string_view object, std::string_view key);

struct ServicePod {
  HostPort address;
  std::string name;  // empty if the endpoint names no pod, as is the next
  std::string uid;
  bool takes_requests = true;  // ready, and not terminating

  bool operator==(const ServicePod&) const = default;
};

// Each pod and each address once, whatever the order of the slices. `port` is a name, a number, or empty for the only
// one. Fails if there are endpoints but no way to tell their port.
Result<std::vector<ServicePod>> pods_of(const EndpointSlices& slices, std::string_view port);

}  // namespace warmroute::wire
