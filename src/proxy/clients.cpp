#include "proxy/clients.hpp"

#include "proxy/request.hpp"

namespace warmroute::proxy {

Clients::Entry::Entry(Clients& clients, net::ServerConnection& connection)
    : clients_(clients), client_(clients.open_.insert(clients.open_.end(), {.connection = &connection})) {
  if (!clients.keep_alive_) connection.end_keep_alive();
}

void Clients::end_keep_alive() {
  keep_alive_ = false;
  for (const Client& client : open_) client.connection->end_keep_alive();
}

void Clients::close_idle(Duration grace) {
  const Time now = Clock::now();
  for (Client& client : open_) {
    if (client.connection->request_began()) continue;
    if (!client.idle_since) client.idle_since = now;
    if (now - *client.idle_since >= grace) client.connection->stop_waiting();
  }
}

void Clients::cut_off() {
  for (const Client& client : open_) {
    if (client.request != nullptr) client.request->cut_off();
  }
}

}  // namespace warmroute::proxy
