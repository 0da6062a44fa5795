#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/address.hpp"
#include "base/hash.hpp"
#include "core/types.hpp"
#include "engines/kind.hpp"
#include "net/tls_context.hpp"
#include "net/witness.hpp"
#include "pool/private_list.hpp"
#include "wire/kv_transfer.hpp"

namespace warmroute::pool {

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

// The same for more than a flag. Null until it is set.
template <class Value>
class Latest {
 public:
  Latest() = default;
  Latest(const Latest& other) : value_(other.get()) {}
  Latest& operator=(const Latest&) = delete;

  void set(std::shared_ptr<const Value> value) const {
    const std::scoped_lock lock(mutex_);
    value_.swap(value);
  }
  [[nodiscard]] std::shared_ptr<const Value> get() const {
    const std::scoped_lock lock(mutex_);
    return value_;
  }
  bool operator==(const Latest&) const { return true; }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Value> value_;
};

// Where a replica is, and what it is called. Only its findings change, so threads share it freely.
struct Backend {
  std::string name;
  Url url;
  std::string api_key;  // empty for none
  core::ReplicaId id = 0;
  std::shared_ptr<net::TlsContext> tls;  // null for http://
  Finding is_container{};                // it has only /invocations and /ping
  Latest<engines::Identity> engine{};
  Finding is_asleep{};
  std::optional<std::uint32_t> rank{};  // where the server has several data-parallel ranks
  std::string kv_events{};              // tcp://HOST:PORT or empty, as is the next
  std::string kv_events_replay{};
  bool speculative = false;
  Role role = Role::both;  // as it is set; an engine that names its own overrules it
  std::uint16_t bootstrap_port = 0;
  bool discovered = false;
  std::string pod_uid{};  // tells a new pod from the last one at its address
  Finding wants_key{};    // it refuses our probes
  Finding has_refused_client{};
  Finding guards_only_some_paths{};  // it wants a key that we lack, and does not check it outside /v1
  Finding guard_is_known{};          // the last is of the process that listens now
  Latest<net::Witness> witness{};    // of the connection on which probes got its model list
  Latest<PrivateList> private_list{};
  Latest<wire::Connector> connector{};
  Finding is_leaving{};  // drained or removed

  [[nodiscard]] std::string identity() const {
    return to_string(url) + (rank ? "#" + std::to_string(*rank) : "") + (pod_uid.empty() ? "" : "@" + pod_uid);
  }
  [[nodiscard]] engines::Build build() const {
    const auto known = engine.get();
    return known ? known->build : engines::Build();
  }
  // The same as its core::Replica's.
  [[nodiscard]] Hash key() const { return hash_bytes(identity()); }

  bool operator==(const Backend&) const = default;
};

}  // namespace warmroute::pool
