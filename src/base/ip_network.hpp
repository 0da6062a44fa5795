#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace warmroute {

// IPv4 addresses are kept as IPv6 maps them.
struct IpNetwork {
  [[nodiscard]] bool contains(const IpNetwork& address) const;

  std::array<std::uint8_t, 16> bytes{};
  unsigned prefix_bits = 128;

  bool operator==(const IpNetwork&) const = default;
};

// "10.0.0.0/8", "fd00::/8", or an address alone.
std::optional<IpNetwork> parse_ip_network(std::string_view text);

}  // namespace warmroute
