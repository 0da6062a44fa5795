#pragma once

#include <optional>

#include "config/settings.hpp"
#include "net/tcp.hpp"

namespace warmroute::app {

struct Ports {
  net::Listener clients;
  net::Listener admin;
  std::optional<net::Listener> picker{};
};

// Takes the sockets that systemd has passed, if any, and binds the rest.
Result<Ports> open_ports(const config::Settings& settings);

// Adds the endpoint picker's port, if the settings have one. It is bound here unless `passed` is open.
Result<Ports> with_picker_port(Ports ports, const config::Settings& settings, net::Descriptor passed);

// Takes a socket that another process has opened.
Result<net::Listener> adopt_listener(net::Descriptor descriptor);

}  // namespace warmroute::app
