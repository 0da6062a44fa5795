#include "config/declaration.hpp"

#include "config/discovery_declaration.hpp"
#include "config/router_declaration.hpp"
#include "config/routing_config.hpp"
#include "config/shared_state_declaration.hpp"
#include "config/types.hpp"
#include "config/warm_prefix.hpp"

// To add an option, give it a member with its default in settings.hpp and a line here. Then run
// scripts/describe.sh, which renews the reference and the JSON Schema.

namespace warmroute::config {
namespace {

Type<Limits> limits() {
  using O = Option<Limits>;
  constexpr std::uint64_t kib = 1024;
  constexpr std::uint64_t gib = kib * kib * kib;
  const auto timeout = duration(1ms, 168h);
  const auto memory = byte_size(kib, 1024 * gib);
  return block<Limits>(
      "the limits",
      {
          O("connections", &Limits::connections_max, integer(0, 10'000'000),
            "Connections to the client port; 0 for half of the file descriptors, up to 100,000"),
          O("head_size", &Limits::head_bytes_max, byte_size(kib, 64 * kib), "A request's line and headers"),
          O("head_timeout", &Limits::head_timeout, timeout, "For a request's line and headers to arrive"),
          O("body_size", &Limits::body_bytes_max, byte_size(kib, gib), "A request's body, compressed and decompressed"),
          O("body_timeout", &Limits::body_timeout, timeout, "For a request's body to make progress"),
          O("all_bodies_size", &Limits::all_bodies_bytes_max, memory, "All request bodies in memory together"),
          O("index_size", &Limits::index_bytes_max, memory,
            "Each pool's prefix index; its estimates may take half as much again"),
          O("queue_length", &Limits::queue_requests_max, integer(0, 1'000'000), "Requests in each pool's queue"),
          O("queue_size", &Limits::queue_bytes_max, memory, "The bodies in each pool's queue"),
          O("queue_timeout", &Limits::queue_timeout, timeout, "A request's wait in the queue"),
          O("cache_wait", &Limits::cache_wait, duration(0s, 168h),
            "A turn's wait for room while the caches thrash, after which it is served anyway; 0s for no such wait"),
          O("stored_responses", &Limits::stored_responses_max, integer(2, 100'000'000),
            "Responses and conversations whose replica is remembered"),
          O("connect_timeout", &Limits::connect_timeout, timeout, "For a connection to a replica"),
          O("stream_first_byte_timeout", &Limits::stream_first_byte_timeout, timeout, "For a stream's first token"),
          O("plain_first_byte_timeout", &Limits::plain_first_byte_timeout, timeout, "For any other reply to begin"),
          O("silence_timeout", &Limits::silence_timeout, timeout,
            "For a replica to go on with a reply, and for a client to read on"),
          O("stream_timeout", &Limits::stream_timeout, duration(0s, 168h), "A whole stream; 0s for no limit"),
          O("backend_idle_timeout", &Limits::backend_idle_timeout, timeout,
            "How long an idle connection to a replica is kept"),
          O("retries", &Limits::retries, integer(0, 100), "Retries of one request"),
          O("retry_percent", &Limits::retry_percent, integer(0, 1000),
            "Each pool's retries, as a share of its requests"),
          O("retries_per_second", &Limits::retries_per_second, integer(0, 1'000'000), "Retries on top of that share"),
          O("hold_timeout", &Limits::hold_timeout, duration(0s, 168h),
            "How long a reply's headers wait for its first bytes, so that it can be retried"),
          O("hang_timeout", &Limits::hang_timeout, timeout,
            "How long a replica may fail probes and answer nothing before its requests move"),
      });
}

Type<Backend> backend() {
  using O = Option<Backend>;
  return block<Backend>(
      "a backend",
      {
          O("url", &Backend::url, url(), "The engine's base URL; a closing /v1 is dropped").required(),
          O("name", &Backend::name, name(), "Shown in headers, logs and metrics; POOL-1, POOL-2, ... unless given"),
          O("kv_events", &Backend::kv_events, tcp_endpoint(), "Where the engine publishes its KV events"),
          O("kv_events_replay", &Backend::kv_events_replay, tcp_endpoint(), "Where it repeats those that were missed"),
          O("data_parallel_size", &Backend::ranks, integer(0, ranks_max),
            "Its data-parallel ranks, each a replica of its own; 0 for the pool's number"),
          O("speculative", &Backend::speculative, boolean(),
            "The engine runs speculative decoding: prefer it for long replies while it is measured to be faster"),
          O("role", &Backend::role, choice<Role>(role_names),
            "Whether it computes prompts for others, writes replies, or both"),
          O("bootstrap_port", &Backend::bootstrap_port, integer(0, 65535), "Of a Mooncake prefill replica; 0 for 8998"),
      },
      /*shorthand=*/"url");
}

Type<TlsSettings> client_port_tls() {
  using O = Option<TlsSettings>;
  return block<TlsSettings>(
      "the client port's tls",
      {
          O("cert_file", &TlsSettings::cert_file, path(), "Serve HTTPS with this PEM certificate and its chain")
              .with_flag("tls_cert_file"),
          O("key_file", &TlsSettings::key_file, path(), "The certificate's PEM key").with_flag("tls_key_file"),
          O("client_ca_file", &TlsSettings::ca_file, path(), "Admit only clients with a certificate from these CAs")
              .with_flag("tls_client_ca_file"),
      });
}

Type<TlsSettings> admin_port_tls() {
  using O = Option<TlsSettings>;
  return block<TlsSettings>(
      "the admin port's tls",
      {
          O("cert_file", &TlsSettings::cert_file, path(), "Serve the admin port over HTTPS with this PEM certificate")
              .with_flag("admin_tls_cert_file"),
          O("key_file", &TlsSettings::key_file, path(), "That certificate's PEM key").with_flag("admin_tls_key_file"),
      });
}

Type<TlsSettings> backend_tls() {
  using O = Option<TlsSettings>;
  return block<TlsSettings>(
      "a pool's tls",
      {
          O("ca_file", &TlsSettings::ca_file, path(), "Verify https:// backends by these CAs, not the system's")
              .with_flag("backend_ca_file"),
          O("cert_file", &TlsSettings::cert_file, path(), "A PEM client certificate to show to backends"),
          O("key_file", &TlsSettings::key_file, path(), "The client certificate's PEM key"),
          O("verify", &TlsSettings::verify, boolean(), "If false, anybody on the way can pose as a backend"),
      });
}

Type<TlsSettings> picker_tls() {
  using O = Option<TlsSettings>;
  return block<TlsSettings>(
      "the endpoint picker's tls",
      {
          O("cert_file", &TlsSettings::cert_file, path(), "Serve gRPC over TLS with this PEM certificate and its chain")
              .with_flag("endpoint_picker_cert_file"),
          O("key_file", &TlsSettings::key_file, path(), "The certificate's PEM key")
              .with_flag("endpoint_picker_key_file"),
          O("client_ca_file", &TlsSettings::ca_file, path(), "Admit only proxies with a certificate from these CAs"),
      });
}

Type<EndpointPicker> endpoint_picker() {
  using O = Option<EndpointPicker>;
  return block<EndpointPicker>(
      "the endpoint picker",
      {
          O("listen", &EndpointPicker::listen, host_port(), "Where Envoy's ext_proc filter connects")
              .required()
              .with_flag("endpoint_picker"),
          O("tls", &EndpointPicker::tls, picker_tls(), "TLS for Envoy"),
          O("trust_network", &EndpointPicker::trust_network, boolean(),
            "Only Envoy can reach that port, so it may be told pools' keys without a certificate"),
      });
}

Type<ResponseCache> response_cache() {
  using O = Option<ResponseCache>;
  return block<ResponseCache>(
      "a response cache",
      {
          O("ttl", &ResponseCache::ttl, duration(0s, 168h), "How long an answer is kept; 0s turns the cache off")
              .required(),
          O("size", &ResponseCache::bytes_max, byte_size(std::uint64_t{64} << 10U, std::uint64_t{1} << 40U),
            "All answers together; one may take an eighth"),
      });
}

Type<ServiceLevel> service_level() {
  using O = Option<ServiceLevel>;
  return block<ServiceLevel>(
      "a map with first_token or per_token",
      {
          O("first_token", &ServiceLevel::first_token, duration(0s, 1h),
            "Until a reply's first token; 0s for no limit"),
          O("per_token", &ServiceLevel::per_token, duration(0s, 1min), "For each later token; 0s for no limit"),
      });
}

Type<Cascade> cascade() {
  using O = Option<Cascade>;
  return block<Cascade>(
      "a cascade",
      {
          O("name", &Cascade::name, name(), "Requests call it as the model cascade:NAME").required(),
          O("small_model", &Cascade::small_model, listed_model(), "Answers first").required(),
          O("large_model", &Cascade::large_model, listed_model(), "Answers if the small one fails or is unsure")
              .required(),
          O("min_mean_logprob", &Cascade::mean_logprob_min, log_probability(),
            "The least mean log-probability at which the small model's answer stands")
              .required(),
      });
}

Type<AccessKey> access_key() {
  using O = Option<AccessKey>;
  return block<AccessKey>(
      "an access key",
      {
          O("id", &AccessKey::id, name(), "The access key's id").required(),
          O("secret_env", &AccessKey::secret, secret_from_variable(), "The variable that holds its secret"),
          O("secret_file", &AccessKey::secret, secret_from_file(), "The file that holds its secret"),
      });
}

Type<ApiKey> api_key() {
  using O = Option<ApiKey>;
  return block<ApiKey>("a key", {
                                    O("env", &ApiKey::value, secret_from_variable(), "The variable that holds it"),
                                    O("file", &ApiKey::value, secret_from_file(), "The file that holds it"),
                                });
}

Type<Tenant> tenant() {
  using O = Option<Tenant>;
  return block<Tenant>(
      "a tenant",
      {
          O("name", &Tenant::name, name(), "Shown in logs and metrics").required(),
          O("api_key_env", &Tenant::api_key, secret_from_variable(), "The variable that holds the tenant's key"),
          O("api_key_file", &Tenant::api_key, secret_from_file(), "The file that holds the tenant's key"),
          O("api_keys", &Tenant::api_keys, list(api_key()), "More keys, so that one can be rotated"),
          O("access_keys", &Tenant::access_keys, list(access_key()), "AWS credentials that sign its requests"),
          O("models", &Tenant::models, list(listed_model()), "The models that it may use; all unless given"),
          O("cache_group", &Tenant::cache_group, name(), "Tenants of one group share cached prefixes"),
          O("model_units", &Tenant::model_units, number(0, 1'000'000'000), "Its share of a pool under contention"),
          O("max_model_units", &Tenant::max_model_units, number(0, 1'000'000'000), "A hard cap; 0 for none"),
          O("class", &Tenant::service_class, choice<TenantClass>(tenant_class_names),
            "Waiting requests of interactive tenants go first"),
      });
}

template <auto member>
auto& in_policy(Pool& pool) {
  return pool.policy.*member;
}

template <auto member>
auto& in_costs(Pool& pool) {
  return pool.costs.*member;
}

Option<Pool> pool_weight() {
  Option<Pool> option("weight", &Pool::weight, number(0, 1'000'000),
                      "Its share of that endpoint's requests, and of those for a model that other pools serve too");
  option.read = [read = option.read](const Node& node, Pool& pool, const Reading& reading) {
    read(node, pool, reading);
    pool.has_weight = true;
  };
  return option;
}

Type<Pool> pool() {
  using O = Option<Pool>;
  return block<Pool>(
      "a pool",
      {
          O("name", &Pool::name, name(), "Shown in logs and metrics").required(),
          O("backends", &Pool::backends, list(backend()), "The engines to route to, beside those that are discovered")
              .with_flag("backend"),
          O("kubernetes", &Pool::kubernetes, kubernetes_service(), "Discover the engines in a Kubernetes Service"),
          O("dns", &Pool::dns, url(), "Discover the engines at every address of this URL's host").with_flag(),
          O("policy", in_policy<&PolicySettings::kind>, choice<PolicyKind>(policy_names), "How a replica is chosen")
              .with_flag(),
          O("prefix_length", in_policy<&PolicySettings::prefix_length>, integer(1024, 65536),
            "For prefix-hash: how much of a request's start is hashed")
              .with_flag(),
          O("concurrency_threshold", in_policy<&PolicySettings::concurrency_threshold>, integer(1, 1024),
            "For prefix-hash: requests in flight at which a replica is passed over")
              .with_flag(),
          O("max_in_flight", &Pool::in_flight_max, integer(0, 1'000'000),
            "Requests that each replica gets at once, while the rest queue; 0 for no limit")
              .with_flag(),
          O("max_queued_prefill", &Pool::queued_prefill_max, duration(1ms, 1h),
            "With tenants, a replica that has this much prefill to do is full"),
          O("slo", &Pool::slo, service_level(), "Refuse at once what cannot be served in this time"),
          O("split", &Pool::split, choice<SplitRule>(split_rule_names),
            "With roles: what decides whether a request's prompt goes to a prefill replica"),
          O("pull_prefixes", &Pool::pull_prefixes, choice<PrefixPull>(prefix_pull_names),
            "How the engines can load a prefix from each other"),
          O("pull_port", &Pool::pull_port, integer(1, 65535),
            "For pull_prefixes: vllm, the port of each engine's p2p tier"),
          O("resume_streams", &Pool::resume_streams, boolean(),
            "Have another replica finish a stream whose own has died or is drained")
              .with_flag(),
          O("ask_for_usage", &Pool::ask_for_usage, boolean(),
            "Ask for usage on streams that do not, and hide it from the client")
              .with_flag(),
          O("remove_billing_block", &Pool::remove_billing_block, boolean(),
            "Take Claude Code's changing billing line out of Messages requests")
              .with_flag(),
          O("send_cache_salt", &Pool::send_cache_salt, boolean(),
            "With tenants: false for engines that refuse the field"),
          O("tenant_isolation", &Pool::tenant_isolation, choice<TenantIsolation>(tenant_isolation_names),
            "With tenants: salt if engines of an unknown kind or release honour cache_salt, none if the engines keep "
            "no cache or tenants may share it"),
          O("kv_events_port", &Pool::kv_events_port, integer(0, 65535),
            "The port of KV events on each backend's host; 0 for none")
              .with_flag(),
          O("kv_events_replay_port", &Pool::kv_events_replay_port, integer(0, 65535),
            "The port that repeats missed KV events; 0 for none")
              .with_flag(),
          O("data_parallel_size", &Pool::ranks, integer(1, ranks_max),
            "Each backend's data-parallel ranks, each a replica of its own")
              .with_flag(),
          O("response_cache", &Pool::response_cache, response_cache(),
            "Answer repeats of deterministic requests from memory"),
          O("warm", &Pool::warm, list(warm_prefix()), "Prefixes to keep loaded, each written as a request"),
          O("keep_warm", &Pool::keep_warm, choice<KeepWarm>(keep_warm_names),
            "With auto, also find prefixes worth keeping in the traffic, and hold their text in memory")
              .with_flag(),
          O("keep_warm_size", &Pool::keep_warm_bytes_max, byte_size(std::uint64_t{64} << 10U, std::uint64_t{16} << 30U),
            "The most prompt text that keep_warm: auto holds"),
          O("endpoint", &Pool::endpoint, name(),
            "The SageMaker endpoint that it is a variant of; its own name unless given"),
          O("variant", &Pool::variant, name(),
            "Its name within that endpoint; AllTraffic, or its own name if endpoint is given"),
          pool_weight(),
          O("RoutingConfig", &Pool::policy, routing_config(), "SageMaker's block, in place of policy"),
          O("gpus_per_replica", in_costs<&Costs::gpus_per_replica>, number(0, 1024), "For the GPU time saved")
              .with_flag(),
          O("gpu_hour_price", in_costs<&Costs::gpu_hour_price>, number(0, 1'000'000),
            "For the money saved, in any currency; 0 to show none")
              .with_flag(),
          O("kv_bytes_per_token", in_costs<&Costs::kv_bytes_per_token>, integer(0, 100'000'000),
            "For the KV memory saved, in bytes; 0 to show only tokens")
              .with_flag(),
          O("api_key_env", &Pool::api_key, secret_from_variable(), "The variable that holds the engines' API key"),
          O("api_key_file", &Pool::api_key, secret_from_file(), "The file that holds the engines' API key"),
          O("lend_api_key", &Pool::lend_api_key, boolean(),
            "Use that key for every client, even one that has shown no key"),
          O("tls", &Pool::tls, backend_tls(), "How https:// backends are reached"),
      });
}

Type<Settings> settings() {
  using O = Option<Settings>;
  return block<Settings>(
      "warmroute's settings",
      {
          O("version", &Settings::version, integer(1, format_version),
            "The version of the file's format; 2 fills in ${NAME} in paths too"),
          O("listen", &Settings::listen, host_port(), "Where applications connect").with_flag(),
          O("tls", &Settings::tls, client_port_tls(), "HTTPS for applications"),
          O("admin", &Settings::admin, host_port(), "Where health, metrics and status are served").with_flag(),
          O("admin_tls", &Settings::admin_tls, admin_port_tls(), "HTTPS for the admin port"),
          O("admin_token_env", &Settings::admin_token, secret_from_variable(),
            "The variable that holds the admin token, if not WARMROUTE_ADMIN_TOKEN"),
          O("admin_token_file", &Settings::admin_token, secret_from_file(), "The file that holds the admin token")
              .with_flag(),
          O("access_keys", &Settings::access_keys, list(access_key()),
            "AWS credentials, one of which must sign every request; without any, nothing is verified"),
          O("tenants", &Settings::tenants, list(tenant()), "Teams with keys of their own; every request needs one"),
          O("salt_secret_env", &Settings::salt_secret, secret_from_variable(),
            "The variable that holds the secret behind tenants' cache salts; their keys unless given"),
          O("salt_secret_file", &Settings::salt_secret, secret_from_file(), "The file that holds that secret"),
          O("allow_paths", &Settings::allow_paths, list(url_path()), "Paths to forward beside the known routes")
              .with_flag("allow_path"),
          O("trusted_proxies", &Settings::trusted_proxies, list(ip_network()),
            "Proxies whose X-Forwarded-For tells the client's address")
              .with_flag("trusted_proxy"),
          O("threads", &Settings::threads, integer(0, 1024), "Worker threads; 0 chooses by the number of cores")
              .with_flag(),
          O("reply_headers", &Settings::reply_headers, boolean(), "Add x-request-id and x-warmroute-* to replies")
              .with_flag(),
          O("session_header", &Settings::session_header, name(),
            "The header that names a session, in place of x-session-id and its like")
              .with_flag(),
          O("keep_open_interval", &Settings::keep_open_interval, duration(0s, 1h),
            "Send a comment this often on a stream that has no token yet; 0s for never")
              .with_flag(),
          O("limits", &Settings::limits, limits(), "Bounds on sizes, waits and retries"),
          O("log_level", &Settings::log_level, choice<LogLevel>(log_level_names), "The least that is logged")
              .with_flag(),
          O("access_log", &Settings::access_log, path(),
            "Write a line of JSON for each request; \"-\" is standard output")
              .with_flag(),
          O("record", &Settings::record, path(), "Write a trace for simulate and replay: hashes and lengths, no text")
              .with_flag(),
          O("probe_interval", &Settings::probe_interval, duration(50ms, 1h), "How often each replica is probed")
              .with_flag(),
          O("shutdown_delay", &Settings::shutdown_delay, duration(0s, 1h),
            "How long connections are still accepted after SIGTERM")
              .with_flag(),
          O("drain_timeout", &Settings::drain_timeout, duration(0s, 24h), "How long open requests then have to end")
              .with_flag(),
          O("state_file", &Settings::state_file, path(),
            "Where estimates of the caches are kept across restarts; tenants' use, drains and more go to FILE.journal")
              .with_flag(),
          O("takeover_socket", &Settings::takeover_socket, path(),
            "A Unix socket through which a new process takes over the ports")
              .with_flag(),
          O("kubernetes", &Settings::kubernetes, kubernetes_api(), "How the Kubernetes API is reached"),
          O("shared_state", &Settings::shared_state, shared_state(), "What makes several gateways route as one"),
          O("endpoint_picker", &Settings::endpoint_picker, endpoint_picker(), "Also choose replicas for Envoy"),
          O("aliases", &Settings::aliases, list(alias()), "Names that stand for weighted models or pools"),
          O("cascades", &Settings::cascades, list(cascade()), "Pairs of models, of which the small one is asked first"),
          O("routers", &Settings::routers, list(router()), "Each chooses a model by what a request asks for"),
          O("prices", &Settings::prices, list(price()), "What models cost, for routers that prefer the cheapest"),
          O("pools", &Settings::pools, list(pool()), "Groups of engines, each with its own policy and key"),
      });
}

}  // namespace

const Type<Settings>& declaration() {
  static const Type<Settings> type = settings();
  return type;
}

}  // namespace warmroute::config
