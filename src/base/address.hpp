#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace warmroute {

struct HostPort {
  std::string host;  // a name, or an IP address without brackets
  std::uint16_t port = 0;

  bool operator==(const HostPort&) const = default;
};

struct Url {
  HostPort address;
  std::string base_path;  // empty, or "/like/this"; goes before the path of every request
  bool secure = false;    // https://

  bool operator==(const Url&) const = default;
};

// "127.0.0.1:8080", "[::1]:8080" or "localhost:8080". With a default `port`, the text needs none.
// Without one, a bare "8080" is on 127.0.0.1.
Result<HostPort> parse_host_port(std::string_view text, std::optional<std::uint16_t> port = std::nullopt);

// "http://gpu1:8000". A closing "/" or "/v1", as SDKs' base URLs have, is dropped, and a route is refused.
Result<Url> parse_url(std::string_view text);

std::string to_string(const HostPort& address);
std::string to_string(const Url& url);

}  // namespace warmroute
