#pragma once

#include <atomic>
#include <list>
#include <optional>

#include "request/request.hpp"

namespace warmroute::http {

// What all workers' connections share.
struct Capacity {
  Capacity();

  const std::size_t affordable;  // by the limit on file descriptors
  std::atomic<std::size_t> connections = 0;
  net::ByteBudget requests{0};  // those being served, each as one byte
};

// A connection that carries many requests at once.
class Multiplexer {
 public:
  virtual ~Multiplexer() = default;
  virtual void end_keep_alive() = 0;
  virtual void close_if_idle() = 0;
  virtual void cut_off() = 0;
};

// One worker's open connections, so that they can be bounded and wound down. Only that worker's thread touches it.
class Clients {
 public:
  struct Client {
    net::ServerConnection* connection = nullptr;
    Request* request = nullptr;
    Multiplexer* multiplexer = nullptr;
    Hash holder = 0;
    std::optional<Time> idle_since{};
    bool is_shed = false;
  };

  // Keeps a connection on the lists.
  class Entry {
   public:
    // Past `connections_max`, which is 0 for what is affordable, others make room for it.
    Entry(Clients& clients, net::ServerConnection& connection, std::size_t connections_max);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    void begin_request(Request& request) { client_->request = &request; }
    // Whom the connection counts against: its address, until a head names a tenant.
    void set_holder(Hash holder) { client_->holder = holder; }
    [[nodiscard]] Hash holder() const { return client_->holder; }
    // Keeps it from being shed until the request ends. False if its holder has as many requests as it may.
    [[nodiscard]] bool take_slot();
    void end_request();

    // In place of those, for as long as the multiplexer lives. Each slot that is taken must be given back.
    void multiplex(Multiplexer* multiplexer);
    [[nodiscard]] std::optional<net::ByteBudget::Claim> take_stream_slot(Hash holder);
    void give_back_stream_slot();

   private:
    Clients& clients_;
    std::list<Client>::iterator client_;
    std::optional<net::ByteBudget::Claim> slot_;
    std::size_t stream_slots_ = 0;
  };

  explicit Clients(Capacity& capacity) : capacity_(capacity) {}

  [[nodiscard]] std::size_t size() const { return waiting_.size() + kept_.size(); }

  // For the connections to come as well.
  void end_keep_alive();
  // Closes those that this call and earlier ones have found idle for `grace`.
  void close_idle(Duration grace);
  void cut_off();

 private:
  void shed();

  Capacity& capacity_;
  std::list<Client> waiting_;  // for a whole request, longest first
  std::list<Client> kept_;     // served, or shed already
  Time quiet_until_;
  bool keep_alive_ = true;
};

}  // namespace warmroute::http
