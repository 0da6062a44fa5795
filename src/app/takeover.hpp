#pragma once

#include <functional>
#include <string>

#include "app/ports.hpp"

namespace warmroute::app {

// Passes the listening sockets from one gateway to the next through `takeover_socket`. Both then accept from the same
// kernel queues, so no connection is refused or lost, as those queued for a closing SO_REUSEPORT socket would be.
//
// The new process connects and is sent the sockets. Once it serves it answers with a byte, and the old one lets go.
// If it fails before that, the old one serves on.
class Takeover {
 public:
  // Takes the ports of the gateway at the takeover socket, or opens them if there is none.
  Result<Ports> acquire_ports(const config::Settings& settings);
  [[nodiscard]] bool has_predecessor() const { return predecessor_.is_open(); }
  void release_predecessor();

  // From now on a successor is handed the admin port alone, and opens the others itself.
  void close_client_ports() {
    clients_ = net::Descriptor();
    picker_ = net::Descriptor();
  }

  // Offers the ports to whoever has connected, without waiting. True once a successor serves on them.
  bool has_successor(const std::function<void()>& before_handing_over);

 private:
  Result<Ports> receive_ports(const config::Settings& settings);
  Result<> listen(const std::string& path);
  void send_ports(const std::function<void()>& before);

  std::string addresses_;  // as the settings give them
  net::Descriptor listener_;
  net::Descriptor clients_;
  net::Descriptor admin_;
  net::Descriptor picker_;
  net::Descriptor predecessor_;
  net::Descriptor successor_;
};

}  // namespace warmroute::app
