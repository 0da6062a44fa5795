#include "app/ports.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "config/load.hpp"

namespace warmroute::app {
namespace {

constexpr int first_passed_descriptor = 3;

struct Passed {
  int clients = -1;
  int admin = -1;
};

// See sd_listen_fds(3). Variables that were meant for another process are passed over.
Result<Passed> passed_by_systemd() {
  auto environment = config::process_environment();
  const std::string& count = environment["LISTEN_FDS"];
  if (environment["LISTEN_PID"] != std::to_string(::getpid()) || count.empty() || count == "0") return Passed{};
  if (count != "1" && count != "2") return Error{"LISTEN_FDS must be 1 or 2: a socket for clients and one for admin"};

  std::array<std::string, 2> names;
  std::istringstream list(environment["LISTEN_FDNAMES"]);
  for (auto& name : names) std::getline(list, name, ':');
  const int second = count == "2" ? first_passed_descriptor + 1 : -1;
  if (second >= 0 && names[0] == names[1] && (names[0] == "admin" || names[0] == "listen")) {
    return Error{fmt::format("two sockets are named \"{}\" in LISTEN_FDNAMES; pass one for each port", names[0])};
  }
  if (names[0] == "admin" || names[1] == "listen") return Passed{.clients = second, .admin = first_passed_descriptor};
  return Passed{.clients = first_passed_descriptor, .admin = second};
}

Result<net::Listener> open_port(int passed, const HostPort& address, std::string_view flag) {
  auto listener = passed < 0 ? net::listen(address) : adopt_listener(net::Descriptor(passed));
  if (listener) return listener;
  return Error{
      fmt::format("{} ({})", listener.error().message, passed < 0 ? flag : "LISTEN_FDS; use ListenStream=HOST:PORT")};
}

}  // namespace

Result<Ports> open_ports(const config::Settings& settings) {
  const auto passed = passed_by_systemd();
  if (!passed) return passed.error();
  auto clients = open_port(passed->clients, settings.listen, "--listen");
  if (!clients) return clients.error();
  auto admin = open_port(passed->admin, settings.admin, "--admin");
  if (!admin) return admin.error();
  // A unit that lists one port for both IPv4 and IPv6 would send half of its clients to the admin port.
  if (passed->clients >= 0 && passed->admin >= 0 && clients->address.port == admin->address.port) {
    return Error{
        fmt::format("both sockets in LISTEN_FDS have port {}, but one of them is for admin; pass one for "
                    "clients (ListenStream={} takes IPv4 and IPv6)",
                    admin->address.port, admin->address.port)};
  }
  return with_picker_port({.clients = std::move(*clients), .admin = std::move(*admin)}, settings, net::Descriptor());
}

Result<Ports> with_picker_port(Ports ports, const config::Settings& settings, net::Descriptor passed) {
  if (!settings.endpoint_picker.enabled()) return ports;
  auto picker = open_port(passed.release(), settings.endpoint_picker.listen, "--endpoint-picker");
  if (!picker) return picker.error();
  ports.picker = std::move(*picker);
  return ports;
}

Result<net::Listener> adopt_listener(net::Descriptor descriptor) {
  const int number = descriptor.get();
  int listening = 0;
  socklen_t size = sizeof listening;
  ::getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);

  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (listening == 0 || ::getsockname(number, address, &size) != 0 || storage.ss_family == AF_UNIX ||
      ::getnameinfo(address, size, host.data(), NI_MAXHOST, port.data(), NI_MAXSERV, NI_NUMERICHOST | NI_NUMERICSERV) !=
          0) {
    return Error{fmt::format("descriptor {} is not a listening TCP socket", number)};
  }
  ::fcntl(number, F_SETFL, ::fcntl(number, F_GETFL) | O_NONBLOCK);
  return net::Listener{.descriptor = std::move(descriptor),
                       .address = {.host = host.data(), .port = static_cast<std::uint16_t>(std::stoul(port.data()))}};
}

}  // namespace warmroute::app
