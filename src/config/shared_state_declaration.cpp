#include "config/shared_state_declaration.hpp"

#include <charconv>

#include "base/percent.hpp"
#include "base/version.hpp"
#include "config/types.hpp"
#include "config/variables.hpp"

namespace warmroute::config {
namespace {

// redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]
Result<RedisUrl> parse_redis_url(std::string_view text) {
  if (!built_in().redis) {
    return Error{"this warmroute was built without Redis; drop shared_state, or build with -DWARMROUTE_REDIS=ON"};
  }
  RedisUrl url;
  url.secure = text.starts_with("rediss://") || text.starts_with("valkeys://");
  if (!url.secure && !text.starts_with("redis://") && !text.starts_with("valkey://")) {
    return Error{"write it as redis://HOST:PORT, or as rediss://HOST:PORT for TLS"};
  }
  text.remove_prefix(text.find("://") + 3);
  // Passwords come with a bare "/", "#" or "@", which a URL parser would take for the start of another part.
  if (const auto at = text.rfind('@'); at != std::string_view::npos) {
    const auto colon = std::min(text.find(':'), at);
    url.user = percent_decoded(text.substr(0, colon));
    if (colon < at) url.password = percent_decoded(text.substr(colon + 1, at - colon - 1));
    text.remove_prefix(at + 1);
  }
  if (const auto slash = text.find('/'); slash != std::string_view::npos) {
    const auto number = text.substr(slash + 1);
    const auto [end, error] = std::from_chars(number.begin(), number.end(), url.database);
    if (!number.empty() && (error != std::errc{} || end != number.end())) {
      return Error{"only a database's number may follow the port, as in redis://cache:6379/0"};
    }
    text = text.substr(0, slash);
  }
  auto address = parse_host_port(text, 6379);
  if (!address || address->port == 0)
    return Error{"write it as redis://HOST:PORT, with one host; any node of a cluster will do"};
  url.address = std::move(*address);
  return url;
}

Type<RedisUrl> redis_url() {
  const Shape shape{.expected = "a redis:// or rediss:// URL", .value_name = "URL"};
  return {.shape = shape, .read = [shape](const Node& node, RedisUrl& url, const Reading& reading) {
            const auto is_valid = [](const std::string& text) { return static_cast<bool>(parse_redis_url(text)); };
            const auto text = filled_in(node, shape, reading, is_valid);
            if (!text) return;
            // The message never repeats the URL, which may hold a password.
            if (auto parsed = parse_redis_url(*text)) {
              url = std::move(*parsed);
            } else {
              reading.mistakes->add(node.place, "shared_state.redis: " + parsed.error().message);
            }
          }};
}

Type<TlsSettings> redis_tls() {
  using Tls = Option<TlsSettings>;
  return block<TlsSettings>(
      "the shared state's tls",
      {
          Tls("ca_file", &TlsSettings::ca_file, path(), "Verify Redis by these CAs, not the system's")
              .with_flag("redis_ca_file"),
          Tls("cert_file", &TlsSettings::cert_file, path(), "A PEM client certificate to show to Redis"),
          Tls("key_file", &TlsSettings::key_file, path(), "The client certificate's PEM key"),
          Tls("verify", &TlsSettings::verify, boolean(), "If false, anybody on the way can pose as Redis"),
      });
}

}  // namespace

Type<SharedState> shared_state() {
  using Shared = Option<SharedState>;
  return block<SharedState>(
      "the shared state",
      {
          Shared("redis", &SharedState::redis, redis_url(),
                 "The Redis or Valkey server, or a node of a cluster, through which gateways share")
              .required()
              .with_flag(),
          Shared("password_env", &SharedState::password, secret_from_variable(),
                 "The variable that holds its password"),
          Shared("password_file", &SharedState::password, secret_from_file(), "The file that holds its password"),
          Shared("secret_env", &SharedState::secret, secret_from_variable(),
                 "The variable that holds the secret which keys what is stored; without one, a random key is kept in "
                 "Redis"),
          Shared("secret_file", &SharedState::secret, secret_from_file(), "The file that holds that secret"),
          Shared("name", &SharedState::name, name(), "Gateways share with those of the same name"),
          Shared("tls", &SharedState::tls, redis_tls(), "How a rediss:// server is reached"),
      });
}

}  // namespace warmroute::config
