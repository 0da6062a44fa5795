#include "apis/client_address.hpp"

#include <algorithm>

namespace warmroute::apis {
namespace {

// Some proxies add the port, and then brackets around an IPv6 address.
std::string_view bare_address(std::string_view hop) {
  hop.remove_prefix(std::min(hop.find_first_not_of(" \t["), hop.size()));
  return hop.substr(0, hop.find_first_of(std::ranges::count(hop, ':') == 1 ? " \t]/:" : " \t]/"));
}

}  // namespace

std::string client_address(const net::Replier& client, std::span<const IpNetwork> trusted_proxies) {
  std::string address = client.peer_address();
  if (!address.empty() && trusted_proxies.empty()) return address;
  const net::Fields& fields = client.request().fields;
  for (std::size_t index = fields.size(); index-- > 0;) {
    if (!net::equals_ignoring_case(fields[index].name, "x-forwarded-for")) continue;
    for (std::string_view hops = fields[index].value; !hops.empty();) {
      const auto sender = parse_ip_network(address);
      const auto has_sender = [&sender](const IpNetwork& network) { return network.contains(*sender); };
      if (sender && std::ranges::none_of(trusted_proxies, has_sender)) return address;
      const std::size_t start = hops.rfind(',') + 1;
      const std::string_view earlier = bare_address(hops.substr(start));
      if (!parse_ip_network(earlier)) return address;
      address = earlier;
      hops = hops.substr(0, start == 0 ? 0 : start - 1);
    }
  }
  return address;
}

}  // namespace warmroute::apis
