#pragma once

#include <sys/socket.h>

#include <optional>
#include <string_view>

#include "net/head.hpp"

namespace warmroute::admin {

struct AccessRules {
  std::string_view token;     // empty if none is set
  std::string_view own_host;  // as the `admin` setting has it
  bool on_loopback = false;
};

struct Denial {
  unsigned status = 403;
  std::string_view message;
};

// Why the admin port does not answer this request, if it does not.
std::optional<Denial> denial_for(const net::Head& request, const AccessRules& rules);

bool is_loopback(const sockaddr_storage& address);
bool is_bound_to_loopback(int descriptor);

}  // namespace warmroute::admin
