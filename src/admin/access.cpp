#include "admin/access.hpp"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <cstring>
#include <string>

#include "admin/dashboard.hpp"

namespace warmroute::admin {
namespace {

using net::equals_ignoring_case;

constexpr Denial other_origin{403, "The admin port does not answer web pages of other origins.\n"};
constexpr Denial other_host{
    403, "The Host header does not name this machine. Use localhost or an IP address, or send the admin token.\n"};
constexpr Denial wrong_token{401, "This call needs the admin token, as \"Authorization: Bearer TOKEN\".\n"};
constexpr Denial no_token_set{403,
                              "This call needs an admin token, and the gateway has none. Start it with the variable "
                              "WARMROUTE_ADMIN_TOKEN, or set admin_token_env or admin_token_file.\n"};

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

bool digest(std::string_view text, Digest& out) {
  return EVP_Digest(text.data(), text.size(), out.data(), nullptr, EVP_sha256(), nullptr) == 1;
}

// Digests are compared, so that the time taken does not tell the token's length either.
bool same_secret(std::string_view left, std::string_view right) {
  Digest a{};
  Digest b{};
  return digest(left, a) && digest(right, b) && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

bool has_token(const net::Head& request, std::string_view token) {
  constexpr std::string_view scheme = "bearer ";
  const auto given = request.fields.find("authorization").value_or("");
  return !token.empty() && equals_ignoring_case(given.substr(0, scheme.size()), scheme) &&
         same_secret(given.substr(scheme.size()), token);
}

bool is_from_other_origin(const net::Head& request, std::string_view host) {
  const auto site = request.fields.find("sec-fetch-site").value_or("none");
  if (site != "none" && site != "same-origin") return true;
  const auto origin = request.fields.find("origin");
  if (!origin) return false;
  const auto separator = origin->find("://");
  return separator == std::string_view::npos || !equals_ignoring_case(origin->substr(separator + 3), host);
}

// A page can point a name of its own at 127.0.0.1, and so become our origin. It cannot do that with these.
bool names_this_machine(std::string_view host, std::string_view own_host) {
  const bool bracketed = host.starts_with('[');
  const std::string name(bracketed ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':')));
  in6_addr bytes{};
  return host.empty() || inet_pton(bracketed ? AF_INET6 : AF_INET, name.c_str(), &bytes) == 1 ||
         equals_ignoring_case(name, "localhost") || equals_ignoring_case(name, own_host);
}

}  // namespace

std::optional<Denial> denial_for(const net::Head& request, const AccessRules& rules) {
  const auto host = request.fields.find("host").value_or("");
  if (is_from_other_origin(request, host)) return other_origin;
  if (has_token(request, rules.token)) return std::nullopt;

  const bool only_reads = request.method == "GET" || request.method == "HEAD";
  // The page has to load before it can ask for the token.
  if (only_reads && find_dashboard_file(request.path()) != nullptr) return std::nullopt;
  const bool is_probe = request.path() == "/healthz" || request.path() == "/readyz";
  if (!only_reads || (!rules.on_loopback && !is_probe)) return rules.token.empty() ? no_token_set : wrong_token;
  if (rules.on_loopback && !names_this_machine(host, rules.own_host)) return other_host;
  return std::nullopt;
}

bool is_loopback(const sockaddr_storage& address) {
  if (address.ss_family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, &address, sizeof v4);
    return ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  sockaddr_in6 v6{};
  std::memcpy(&v6, &address, sizeof v6);
  return address.ss_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr);
}

bool is_bound_to_loopback(int descriptor) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  return ::getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0 && is_loopback(address);
}

}  // namespace warmroute::admin
