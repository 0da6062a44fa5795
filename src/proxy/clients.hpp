#pragma once

#include <list>
#include <optional>

#include "net/server_connection.hpp"

namespace warmroute::proxy {

struct Request;

// One worker's open connections, so that they can be wound down. Only that worker's thread touches it.
class Clients {
 public:
  struct Client {
    net::ServerConnection* connection = nullptr;
    Request* request = nullptr;
    std::optional<Time> idle_since;
  };

  // Keeps a connection on the list.
  class Entry {
   public:
    Entry(Clients& clients, net::ServerConnection& connection);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { clients_.open_.erase(client_); }

    void set_request(Request* request) { *client_ = {.connection = client_->connection, .request = request}; }

   private:
    Clients& clients_;
    std::list<Client>::iterator client_;
  };

  [[nodiscard]] std::size_t size() const { return open_.size(); }

  // For the connections to come as well.
  void end_keep_alive();
  // Closes those that this call and earlier ones have found idle for `grace`.
  void close_idle(Duration grace);
  void cut_off();

 private:
  std::list<Client> open_;
  bool keep_alive_ = true;
};

}  // namespace warmroute::proxy
