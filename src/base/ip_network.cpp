#include "base/ip_network.hpp"

#include <algorithm>
#include <boost/url/ipv4_address.hpp>
#include <boost/url/ipv6_address.hpp>
#include <charconv>

namespace warmroute {

bool IpNetwork::contains(const IpNetwork& address) const {
  const unsigned whole = prefix_bits / 8;
  if (!std::equal(bytes.begin(), bytes.begin() + whole, address.bytes.begin())) return false;
  const unsigned rest = prefix_bits % 8;
  return rest == 0 || static_cast<unsigned>(bytes.at(whole) ^ address.bytes.at(whole)) >> (8 - rest) == 0;
}

std::optional<IpNetwork> parse_ip_network(std::string_view text) {
  const std::string_view address = text.substr(0, text.find('/'));
  const auto v4 = boost::urls::parse_ipv4_address(address);
  const auto v6 = boost::urls::parse_ipv6_address(address);
  if (!v4 && !v6) return std::nullopt;
  IpNetwork network{.bytes = (v4 ? boost::urls::ipv6_address(*v4) : *v6).to_bytes()};
  if (address.size() == text.size()) return network;

  const unsigned all = v4 ? 32 : 128;
  unsigned bits = 0;
  const auto [end, error] = std::from_chars(text.begin() + address.size() + 1, text.end(), bits);
  if (error != std::errc{} || end != text.end() || bits > all) return std::nullopt;
  network.prefix_bits -= all - bits;
  return network;
}

}  // namespace warmroute
