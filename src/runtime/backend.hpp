#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/address.hpp"
#include "base/hash.hpp"
#include "core/types.hpp"
#include "net/tls_context.hpp"

namespace warmroute::runtime {

// What probes have found out about a server. It is no part of a backend's identity.
class Finding {
 public:
  Finding() = default;
  Finding(const Finding& other) noexcept : value_(other.value_.load()) {}
  Finding& operator=(const Finding&) = delete;

  void set(bool value) const { value_ = value; }
  explicit operator bool() const { return value_.load(std::memory_order_relaxed); }
  bool operator==(const Finding&) const { return true; }

 private:
  mutable std::atomic<bool> value_ = false;
};

// Where a replica is, and what it is called. Only its findings change, so threads share it freely.
struct Backend {
  std::string name;
  Url url;
  std::string api_key;  // empty for none
  core::ReplicaId id = 0;
  std::shared_ptr<net::TlsContext> tls;  // null for http://
  Finding is_container{};                // it has only /invocations and /ping

  // The same as its core::Replica's.
  [[nodiscard]] Hash key() const { return hash_bytes(to_string(url)); }

  bool operator==(const Backend&) const = default;
};

}  // namespace warmroute::runtime
