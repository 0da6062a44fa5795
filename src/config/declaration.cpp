#include "config/declaration.hpp"

#include "config/types.hpp"

// To add an option, give it a member with its default in settings.hpp and a line here. Then renew the table in
// docs/settings.md from `warmroute check --reference`.

namespace warmroute::config {
namespace {

Type<Backend> backend() {
  using O = Option<Backend>;
  return block<Backend>(
      "a backend",
      {
          O("url", &Backend::url, url(), "The engine's base URL; a closing /v1 is dropped").required(),
          O("name", &Backend::name, name(), "Shown in headers, logs and metrics; POOL-1, POOL-2, ... unless given"),
      },
      /*shorthand=*/"url");
}

template <auto member>
auto& in_policy(Pool& pool) {
  return pool.policy.*member;
}

Type<Pool> pool() {
  using O = Option<Pool>;
  return block<Pool>(
      "a pool",
      {
          O("name", &Pool::name, name(), "Shown in logs and metrics").required(),
          O("backends", &Pool::backends, list(backend()), "The engines to route to").required().with_flag("backend"),
          O("policy", in_policy<&PolicySettings::kind>, choice<PolicyKind>(policy_names), "How a replica is chosen")
              .with_flag(),
          O("prefix_length", in_policy<&PolicySettings::prefix_length>, integer(1024, 65536),
            "For prefix-hash: how much of a request's start is hashed")
              .with_flag(),
          O("concurrency_threshold", in_policy<&PolicySettings::concurrency_threshold>, integer(1, 1024),
            "For prefix-hash: requests in flight at which a replica is passed over")
              .with_flag(),
          O("ask_for_usage", &Pool::ask_for_usage, boolean(),
            "Ask for usage on streams that do not, and hide it from the client")
              .with_flag(),
          O("api_key_env", &Pool::api_key, secret_from_variable(), "The variable that holds the engines' API key"),
      });
}

Type<Settings> settings() {
  using O = Option<Settings>;
  return block<Settings>(
      "warmroute's settings",
      {
          O("version", &Settings::version, integer(1, format_version), "The version of the file's format"),
          O("listen", &Settings::listen, host_port(), "Where applications connect").with_flag(),
          O("admin", &Settings::admin, host_port(), "Where health, metrics and status are served").with_flag(),
          O("threads", &Settings::threads, integer(0, 1024), "Worker threads; 0 chooses by the number of cores")
              .with_flag(),
          O("reply_headers", &Settings::reply_headers, boolean(), "Add x-request-id and x-warmroute-* to replies")
              .with_flag(),
          O("session_header", &Settings::session_header, name(),
            "The header that names a session, in place of x-session-id and its like")
              .with_flag(),
          O("log_level", &Settings::log_level, choice<LogLevel>(log_level_names), "The least that is logged")
              .with_flag(),
          O("access_log", &Settings::access_log, path(),
            "Write a line of JSON for each request; \"-\" is standard output")
              .with_flag(),
          O("record", &Settings::record, path(), "Write a trace for simulate and replay: hashes and lengths, no text")
              .with_flag(),
          O("pools", &Settings::pools, list(pool()), "Groups of engines, each with its own policy and key"),
      });
}

}  // namespace

const Type<Settings>& declaration() {
  static const Type<Settings> type = settings();
  return type;
}

}  // namespace warmroute::config
