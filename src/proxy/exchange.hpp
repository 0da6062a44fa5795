#pragma once

#include "proxy/admission.hpp"
#include "proxy/clients.hpp"
#include "proxy/forwarder.hpp"
#include "proxy/request.hpp"

namespace warmroute::proxy {

// One request's way through the gateway: read, fingerprint, admit, connect, relay, finish. A step that returns false
// has settled the outcome, and every outcome passes through finish, once.
class Exchange {
 public:
  explicit Exchange(Request& request) : request_(request) {}

  // `connection` is the request's client.
  net::Task<> run(net::ServerConnection& connection, Clients::Entry& entry);
  // These two are for a request that was derived from another.
  net::Task<> run_derived();
  net::Task<> run_derived_in(runtime::Pool& pool);

  // The reply that is on its way, or null.
  [[nodiscard]] const Relay* relay() const { return forwarder_.current_relay(); }
  [[nodiscard]] bool changed_pool() const { return admission_.changed_pool(); }

 private:
  bool answer_locally();
  void fingerprint();
  net::Task<> ask_model();
  net::Task<> ask_router();
  net::Task<> forward();

  Request& request_;
  Admission admission_{request_};
  Forwarder forwarder_{request_, admission_};
};

}  // namespace warmroute::proxy
