#pragma once

#include <memory>
#include <string>

#include "base/address.hpp"
#include "core/types.hpp"
#include "net/tls_context.hpp"

namespace warmroute::runtime {

// Where a replica is, and what it is called. It never changes, so threads share it freely.
struct Backend {
  std::string name;
  Url url;
  std::string api_key;  // empty for none
  core::ReplicaId id = 0;
  std::shared_ptr<net::TlsContext> tls;  // null for http://

  bool operator==(const Backend&) const = default;
};

}  // namespace warmroute::runtime
