#pragma once

#include <functional>
#include <memory>

#include "base/address.hpp"
#include "net/stream.hpp"

namespace warmroute::net {

// Closes a listener that is being served. Fetch it on the loop that serves it.
struct Shutter {
  Socket* socket = nullptr;

  void close() const {
    if (socket != nullptr) socket->interrupt();
  }
};

// A bound, listening socket. It may be opened on any thread.
struct Listener {
  Descriptor descriptor;
  HostPort address;  // with the real port, if 0 was asked for
  std::shared_ptr<Shutter> shutter = std::make_shared<Shutter>();
};

Result<Listener> listen(const HostPort& address);

// Hands over each new connection until `socket` is interrupted.
Task<> accept_all(Socket& socket, const std::function<void(Descriptor)>& accepted);
// Likewise, until the listener's shutter is closed.
Task<> accept_all(Listener listener, const std::function<void(Descriptor)>& accepted);

// Connects to one host. Names are resolved off the loop and remembered for a few seconds.
class Dialer {
 public:
  explicit Dialer(HostPort address);
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;
  ~Dialer();

  Task<Result<Stream, Fault>> connect(Time deadline);
  [[nodiscard]] const std::string& host() const { return address_.host; }

 private:
  struct Addresses;
  Task<> resolve(Time deadline);

  HostPort address_;
  std::shared_ptr<Addresses> addresses_;  // shared with a look-up that outlasts its caller
};

}  // namespace warmroute::net
