#include "wire/endpoint_slices.hpp"

#include "target.hpp"

using namespace warmroute::wire;

void fuzz(std::string_view input) {
  EndpointSlices slices;
  if (const auto page = parse_slice_page(input)) slices = page->slices;
  if (const auto event = parse_slice_event(input)) slices[event->name] = event->slice;
  require(parse_api_status(403, input).code == 403);
  for (const char* port : {"", "http", "8000"}) {
    const auto pods = pods_of(slices, port);
    if (!pods) continue;
    for (const ServicePod& pod : *pods) {
      require(pod.address.port != 0 && warmroute::parse_host_port(to_string(pod.address)));
    }
  }
}
