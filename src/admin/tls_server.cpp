#include "admin/tls_server.hpp"

#include <list>

#include "net/loop.hpp"

namespace warmroute::admin {
namespace {

struct TlsServer {
  const net::TlsContext* context;
  net::Handler handler;
  net::ServerLimits limits;
  std::size_t callers_max;
  std::list<net::ServerConnection*> callers;  // in the order of their last requests
};

Task<> serve_caller(net::Descriptor descriptor, std::shared_ptr<TlsServer> server) {
  net::ServerConnection client(std::move(descriptor));
  client.accept_tls(*server->context);
  auto& callers = server->callers;
  const auto leave = [&callers](net::ServerConnection* caller) { callers.remove(caller); };
  const std::unique_ptr<net::ServerConnection, decltype(leave)> leaving(&client, leave);
  callers.push_back(&client);
  if (callers.size() > server->callers_max) {
    callers.front()->end_keep_alive();
    callers.front()->interrupt();
    callers.pop_front();
  }
  do {
    const auto head = co_await client.read_head(server->limits);
    Result<net::Body, net::Fault> body = head ? net::Fault() : head.error();
    if (head) body = co_await client.read_body();
    if (body) {
      if (callers.remove(&client) > 0) callers.push_back(&client);
      co_await server->handler(client, body->bytes.view());
    } else if (client.request_began()) {
      std::ignore = co_await client.reply(net::refusal_status(body.error()), "text/plain", to_string(body.error()));
    }
  } while (client.reusable());
  co_await client.close();
}

}  // namespace

Task<> serve_tls(net::Listener listener, const net::TlsContext& context, net::Handler handler, net::ServerLimits limits,
                 std::size_t callers_max) {
  const auto server = std::make_shared<TlsServer>(
      TlsServer{.context = &context, .handler = std::move(handler), .limits = limits, .callers_max = callers_max});
  const std::function accepted = [&](net::Descriptor client) { net::spawn(serve_caller(std::move(client), server)); };
  co_await net::accept_all(std::move(listener), accepted);
}

}  // namespace warmroute::admin
