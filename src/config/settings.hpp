#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/access_key.hpp"
#include "base/address.hpp"
#include "base/ip_network.hpp"
#include "base/policy_settings.hpp"
#include "base/role.hpp"
#include "base/service_level.hpp"
#include "base/time.hpp"
#include "base/tls_settings.hpp"
#include "config/alias.hpp"
#include "config/cascade.hpp"
#include "config/discovery.hpp"
#include "config/limits.hpp"
#include "config/routers.hpp"
#include "config/shared_state.hpp"
#include "config/tenant.hpp"

namespace warmroute::config {

struct Backend {
  std::string name;  // unique among all pools; POOL-1, POOL-2, ... unless given
  Url url;
  bool name_is_generated = false;
  HostPort kv_events{};  // port 0 for the pool's, as with the next; replicas.hpp puts them together
  HostPort kv_events_replay{};
  std::uint32_t ranks = 0;  // 0 for the pool's
  bool speculative = false;
  Role role = Role::both;
  std::uint32_t bootstrap_port = 0;  // 0 for the one that the engine names, or the usual one

  bool operator==(const Backend& other) const {
    return name == other.name && url == other.url && kv_events == other.kv_events &&
           kv_events_replay == other.kv_events_replay && ranks == other.ranks && speculative == other.speculative &&
           role == other.role && bootstrap_port == other.bootstrap_port;
  }
};

// What turns tokens into figures for people. Routing reads none of it.
struct Costs {
  double gpus_per_replica = 1;
  double gpu_hour_price = 0;  // 0 for unknown, as is the next
  std::uint32_t kv_bytes_per_token = 0;

  bool operator==(const Costs&) const = default;
};

struct ResponseCache {
  Duration ttl{};  // zero for no cache
  std::uint64_t bytes_max = std::uint64_t{64} << 20U;

  bool operator==(const ResponseCache&) const = default;
};

enum class KeepWarm : std::uint8_t { declared, automatic };

// The public names, in the order of KeepWarm.
inline constexpr std::array<std::string_view, 2> keep_warm_names{"declared", "auto"};

enum class TenantIsolation : std::uint8_t { automatic, salt, none };

// The public names, in the order of TenantIsolation.
inline constexpr std::array<std::string_view, 3> tenant_isolation_names{"auto", "salt", "none"};

enum class PrefixPull : std::uint8_t { off, vllm, lmcache };

// The public names, in the order of PrefixPull.
inline constexpr std::array<std::string_view, 3> prefix_pull_names{"none", "vllm", "lmcache"};

struct Pool {
  std::string name;
  std::vector<Backend> backends;
  PolicySettings policy;
  std::uint32_t in_flight_max = 0;  // on each replica; 0 for no limit
  Duration queued_prefill_max = 500ms;
  std::string api_key;  // the value, not the variable's name; empty for none
  bool ask_for_usage = false;
  TlsSettings tls;  // for its https:// backends
  bool remove_billing_block = false;
  bool send_cache_salt = true;
  TenantIsolation tenant_isolation = TenantIsolation::automatic;
  std::string endpoint;  // SageMaker's names for it: these two are always filled in
  std::string variant;
  double weight = 1;
  bool has_weight = false;  // in the settings, and not by default
  Costs costs;
  std::uint32_t kv_events_port = 0;  // 0 for none, as with the next
  std::uint32_t kv_events_replay_port = 0;
  std::uint32_t ranks = 1;
  ResponseCache response_cache;
  std::vector<std::string> warm;  // request bodies
  KeepWarm keep_warm = KeepWarm::declared;
  std::uint64_t keep_warm_bytes_max = std::uint64_t{64} << 20U;
  KubernetesService kubernetes{};
  Url dns{};  // no host for none
  bool lend_api_key = false;
  ServiceLevel slo{};
  SplitRule split = SplitRule::automatic;
  PrefixPull pull_prefixes = PrefixPull::off;
  std::uint32_t pull_port = 5710;
  bool resume_streams = false;
  bool starts_empty = false;  // its replicas register themselves

  [[nodiscard]] bool discovers() const { return !kubernetes.name.empty() || !dns.address.host.empty(); }
  bool operator==(const Pool&) const = default;
};

struct EndpointPicker {
  HostPort listen;  // no host for none
  TlsSettings tls;
  bool trust_network = false;

  [[nodiscard]] bool enabled() const { return !listen.host.empty(); }
  bool operator==(const EndpointPicker&) const = default;
};

enum class LogLevel : std::uint8_t { debug, info, warning, error };

// The public names, in the order of LogLevel.
inline constexpr std::array<std::string_view, 4> log_level_names{"debug", "info", "warning", "error"};

inline constexpr std::uint32_t ranks_max = 256;

inline constexpr std::uint32_t format_version = 2;

// Everything that `serve` needs, validated. The initial values are the defaults; declaration.cpp has the rest.
struct Settings {
  std::uint32_t version = 1;
  HostPort listen{.host = "127.0.0.1", .port = 8080};
  HostPort admin{.host = "127.0.0.1", .port = 8081};
  std::uint32_t threads = 0;  // 0 chooses by the number of cores
  bool reply_headers = true;
  std::string session_header;     // empty for the usual ones
  Duration keep_open_interval{};  // zero for no comments
  Limits limits;
  LogLevel log_level = LogLevel::info;
  std::string access_log;              // a file's path, "-" for standard output, or empty for none
  std::string record;                  // a file's path, or empty for none
  std::string admin_token;             // the value; empty for none
  std::vector<AccessKey> access_keys;  // empty to verify nothing
  std::vector<Tenant> tenants;         // empty to serve anybody alike
  std::string salt_secret;             // the value; empty to derive salts from the tenants' keys
  std::vector<std::string> allow_paths;
  std::vector<IpNetwork> trusted_proxies;
  TlsSettings tls;  // of the client port, which is plain without a certificate
  TlsSettings admin_tls;
  Duration probe_interval = 2s;
  Duration shutdown_delay = 5s;
  Duration drain_timeout = 5min;
  std::string state_file;       // a path, or empty for none
  std::string takeover_socket;  // a path, or empty for none
  KubernetesApi kubernetes;
  SharedState shared_state;
  EndpointPicker endpoint_picker;
  std::vector<Alias> aliases;
  std::vector<Cascade> cascades;
  std::vector<RouterSettings> routers;
  std::vector<Price> prices;
  std::vector<Pool> pools;
  std::vector<std::string> advice;  // on what is valid, and may not be meant

  bool operator==(const Settings&) const = default;
};

}  // namespace warmroute::config
