#include "base/address.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/url/authority_view.hpp>
#include <boost/url/ipv4_address.hpp>
#include <boost/url/parse_path.hpp>
#include <cctype>
#include <charconv>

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

Result<std::string> checked_name(std::string name) {
  if (name.empty()) return Error{"the host is missing; 127.0.0.1 is this machine only, and 0.0.0.0 every interface"};
  if (name.size() > host_bytes_max || name.find_first_of("~%!$&'()*+,;=") != std::string::npos) {
    return Error{fmt::format("a host has at most {} letters, digits, '-', '.' and '_'", host_bytes_max)};
  }
  // Resolvers would take 10.0.1 for 10.0.0.1, and 010.0.0.1 for 8.0.0.1.
  if (name.find_first_not_of("0123456789.") == std::string::npos && !boost::urls::parse_ipv4_address(name)) {
    return Error{"an IPv4 address has four numbers from 0 to 255, with no leading zeros"};
  }
  return name;
}

std::string_view without_closing_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

// Only what nobody would choose as a prefix: a proxy may well serve an engine under /embeddings. Longer ones come
// first.
constexpr std::array<std::string_view, 16> engine_routes{"/v1/chat/completions",
                                                         "/chat/completions",
                                                         "/v1/completions",
                                                         "/v1/embeddings",
                                                         "/v1/responses",
                                                         "/v1/messages",
                                                         "/v1/models",
                                                         "/v1/rerank",
                                                         "/v1/score",
                                                         "/v1/realtime",
                                                         "/v1/audio/transcriptions",
                                                         "/v1/audio/speech",
                                                         "/v1/images/generations",
                                                         "/api/chat",
                                                         "/api/generate",
                                                         "/invocations"};

Result<Url> parse_after_scheme(std::string_view text, bool secure) {
  if (text.find('@') != std::string_view::npos) {
    return Error{"a URL cannot hold a user name or password; give the engine's key through api_key_env"};
  }
  if (text.find_first_of("?#") != std::string_view::npos) return Error{"a URL cannot have a query or a fragment"};

  const auto authority = text.substr(0, text.find('/'));
  auto address = parse_host_port(authority, secure ? https_port : http_port);
  if (!address) return address.error();
  if (address->port == 0) return Error{"nothing can listen on port 0; give the engine's port"};

  auto path = without_closing_slashes(text.substr(authority.size()));
  if (!boost::urls::parse_path(path) || path.find(',') != std::string_view::npos) {
    return Error{"a URL's path cannot hold spaces, commas or other special characters; percent-encode them"};
  }
  for (const std::string_view route : engine_routes) {
    if (!path.ends_with(route)) continue;
    return Error{
        fmt::format("the URL ends in the route {}, and each request's own is added to it; drop that part", route)};
  }
  if (path.ends_with("/v1")) path = without_closing_slashes(path.substr(0, path.size() - 2));
  return Url{.address = std::move(*address), .base_path = std::string(path), .secure = secure};
}

}  // namespace

Result<HostPort> parse_host_port(std::string_view text, std::optional<std::uint16_t> port) {
  if (text.find('/') != std::string_view::npos) {
    return Error{"expected HOST:PORT with no scheme or path, such as 127.0.0.1:8080"};
  }
  if (!port && !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos) {
    return parse_host_port("127.0.0.1:" + std::string(text));
  }
  // Boost 1.81 ends the host 10.0.0.1.nip.io after its numbers, so a letter stands in front, like a bracket.
  const bool bracketed = text.starts_with('[');
  const std::string marked = (bracketed ? "" : "x") + lower_case(text);
  const auto parts = boost::urls::parse_authority(marked);
  if (!parts || parts->has_userinfo() || (bracketed && parts->host_type() != boost::urls::host_type::ipv6)) {
    return Error{
        "expected HOST:PORT, with a name or an IP address and a number; IPv6 needs brackets, as in [::1]:8080"};
  }
  // Its port_number() lets 99999 wrap around.
  if (const std::string_view digits = parts->port();
      parts->has_port() && std::from_chars(digits.begin(), digits.end(), port.emplace()).ec != std::errc{}) {
    return Error{"the port must be a number up to 65535"};
  }
  if (!port) return Error{"expected HOST:PORT, such as 127.0.0.1:8080"};
  const std::string written(parts->encoded_host_address());
  auto host = bracketed ? written : checked_name(written.substr(1));
  if (!host) return host.error();
  return HostPort{.host = std::move(*host), .port = *port};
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
