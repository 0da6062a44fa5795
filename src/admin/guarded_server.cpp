#include "admin/guarded_server.hpp"

#include "admin/access.hpp"
#include "admin/tls_server.hpp"
#include "telemetry/log.hpp"

namespace warmroute::admin {
namespace {

constexpr std::size_t body_bytes_max = std::size_t{64} << 10U;
constexpr std::size_t connections_max = 128;  // so that its callers cannot use up the descriptors of the client port

Task<> refuse(net::ServerConnection& client, Denial denial) {
  std::string fields(reply_fields);
  if (denial.status == 401) net::append_field(fields, "www-authenticate", "Bearer");
  std::ignore = co_await client.reply(denial.status, "text/plain; charset=utf-8", denial.message, fields);
}

}  // namespace

Task<> serve_guarded(runtime::Runtime& runtime, net::Listener listener, net::Handler handler) {
  // The socket is asked, since a host name or an inherited socket may be anywhere.
  const bool on_loopback = is_bound_to_loopback(listener.descriptor.get());
  if (!on_loopback && runtime.snapshot()->settings->admin_token.empty()) {
    telemetry::log_line(telemetry::Level::warning,
                        "the admin port is not on loopback and has no token, so it answers only /healthz and /readyz; "
                        "set WARMROUTE_ADMIN_TOKEN");
  }
  auto guarded = [&runtime, on_loopback, handler = std::move(handler)](net::ServerConnection& client,
                                                                       std::string_view body) {
    const auto settings = runtime.snapshot()->settings;
    const auto denial =
        denial_for(client.request(),
                   {.token = settings->admin_token, .own_host = settings->admin.host, .on_loopback = on_loopback});
    return denial ? refuse(client, *denial) : handler(client, body);
  };
  net::ServerLimits limits;
  limits.body.bytes_max = body_bytes_max;
  if (!runtime.snapshot()->settings->admin_tls.cert_file.empty()) {
    return serve_tls(std::move(listener), runtime.admin_port_tls(), std::move(guarded), limits, connections_max);
  }
  return net::serve(std::move(listener), std::move(guarded), limits, connections_max);
}

}  // namespace warmroute::admin
