#pragma once

#include <span>
#include <string>

#include "base/ip_network.hpp"
#include "net/replier.hpp"

namespace warmroute::apis {

// The nearest sender that is no trusted proxy, by the connection and X-Forwarded-For.
std::string client_address(const net::Replier& client, std::span<const IpNetwork> trusted_proxies);

}  // namespace warmroute::apis
