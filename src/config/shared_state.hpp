#pragma once

#include <cstdint>
#include <string>

#include "base/address.hpp"
#include "base/tls_settings.hpp"

namespace warmroute::config {

struct RedisUrl {
  HostPort address;  // no host for none
  std::string user;
  std::string password;
  std::uint32_t database = 0;
  bool secure = false;  // rediss://

  bool operator==(const RedisUrl&) const = default;
};

struct SharedState {
  RedisUrl redis;
  std::string password;  // the value, which beats the URL's
  std::string secret;    // the value; empty to keep a random key in Redis
  std::string name = "default";
  TlsSettings tls;

  [[nodiscard]] bool enabled() const { return !redis.address.host.empty(); }
  bool operator==(const SharedState&) const = default;
};

}  // namespace warmroute::config
