#include "base/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

// An address may hold a password or a token, so messages repeat only the parts that have proved to be a host or port.

namespace warmroute {
namespace {

constexpr std::uint16_t http_port = 80;
constexpr std::uint16_t https_port = 443;
constexpr std::size_t host_bytes_max = 253;

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return lower;
}

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

bool is_ip_address(int family, const std::string& text) {
  in6_addr bytes{};
  return is_made_of(text, ".:") && inet_pton(family, text.c_str(), &bytes) == 1;
}

Result<std::string> parse_host(std::string_view text) {
  if (text.empty()) return Error{"the host is missing; 127.0.0.1 is this machine only, and 0.0.0.0 every interface"};
  if (text.starts_with('[')) {
    std::string inner = text.ends_with(']') ? lower_case(text.substr(1, text.size() - 2)) : "";
    if (!is_ip_address(AF_INET6, inner)) return Error{"brackets must hold an IPv6 address, as in [::1]:8080"};
    return inner;
  }
  if (text.find(':') != std::string_view::npos) {
    return Error{"there are too many colons; an IPv6 address needs brackets, as in [::1]:8080"};
  }
  if (text.size() > host_bytes_max || !is_made_of(text, "-._")) {
    return Error{fmt::format("a host has at most {} letters, digits, '-', '.' and '_'", host_bytes_max)};
  }
  std::string host = lower_case(text);
  // Resolvers would take 10.0.1 for 10.0.0.1, and 010.0.0.1 for 8.0.0.1.
  if (host.find_first_not_of("0123456789.") == std::string::npos && !is_ip_address(AF_INET, host)) {
    return Error{"an IPv4 address has four numbers from 0 to 255, with no leading zeros"};
  }
  return host;
}

Result<HostPort> parse_authority(std::string_view text, std::optional<std::uint16_t> port) {
  const auto colon = text.rfind(':');
  if (colon != std::string_view::npos && !text.ends_with(']')) {
    const auto digits = text.substr(colon + 1);
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port.emplace());
    if (error != std::errc{} || end != digits.end()) return Error{"the port must be a number up to 65535"};
    text = text.substr(0, colon);
  }
  if (!port) return Error{"expected HOST:PORT, such as 127.0.0.1:8080"};
  auto host = parse_host(text);
  if (!host) return host.error();
  return HostPort{.host = std::move(*host), .port = *port};
}

std::string_view without_closing_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

Result<Url> parse_after_scheme(std::string_view text, bool secure) {
  if (text.find('@') != std::string_view::npos) {
    return Error{"a URL cannot hold a user name or password; give the engine's key through api_key_env"};
  }
  if (text.find_first_of("?#") != std::string_view::npos) return Error{"a URL cannot have a query or a fragment"};

  const auto authority = text.substr(0, text.find('/'));
  auto address = parse_authority(authority, secure ? https_port : http_port);
  if (!address) return address.error();
  if (address->port == 0) return Error{"nothing can listen on port 0; give the engine's port"};

  auto path = without_closing_slashes(text.substr(authority.size()));
  if (!is_made_of(path, "/-._~%!$&'()*+;=:")) {
    return Error{"a URL's path cannot hold spaces, commas or other special characters; percent-encode them"};
  }
  if (path.ends_with("/v1")) path = without_closing_slashes(path.substr(0, path.size() - 2));
  return Url{.address = std::move(*address), .base_path = std::string(path), .secure = secure};
}

}  // namespace

Result<HostPort> parse_host_port(std::string_view text) {
  if (text.find('/') != std::string_view::npos) {
    return Error{"expected HOST:PORT with no scheme or path, such as 127.0.0.1:8080"};
  }
  return parse_authority(text, std::nullopt);
}

Result<Url> parse_url(std::string_view text) {
  const auto separator = text.find("://");
  if (separator == std::string_view::npos) {
    const auto address = parse_host_port(text.substr(0, text.find('/')));
    return Error{
        fmt::format("a URL starts with http://, as in http://{}", address ? to_string(*address) : "gpu1:8000")};
  }
  const auto scheme = lower_case(text.substr(0, separator));
  if (scheme != "http" && scheme != "https")
    return Error{"a URL starts with http:// or https://, as in http://gpu1:8000"};
  return parse_after_scheme(text.substr(separator + 3), scheme == "https");
}

std::string to_string(const HostPort& address) {
  if (address.host.find(':') != std::string::npos) return fmt::format("[{}]:{}", address.host, address.port);
  return fmt::format("{}:{}", address.host, address.port);
}

std::string to_string(const Url& url) {
  return fmt::format("{}://{}{}", url.secure ? "https" : "http", to_string(url.address), url.base_path);
}

}  // namespace warmroute
