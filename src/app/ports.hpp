#pragma once

#include "config/settings.hpp"
#include "net/tcp.hpp"

namespace warmroute::app {

struct Ports {
  net::Listener clients;
  net::Listener admin;
};

// Takes the sockets that systemd has passed, if any, and binds the rest.
Result<Ports> open_ports(const config::Settings& settings);

// Takes a socket that another process has opened.
Result<net::Listener> adopt_listener(net::Descriptor descriptor);

}  // namespace warmroute::app
