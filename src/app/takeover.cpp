#include "app/takeover.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "telemetry/log.hpp"

namespace warmroute::app {
namespace {

constexpr int answer_timeout_ms = 30'000;

// The takeover socket and the admin port. Then, while they are open, the client port and the endpoint picker's.
using Descriptors = std::array<int, 4>;
constexpr std::size_t without_client_port = 2 * sizeof(int);

// One message with descriptors, to send or to receive.
struct Envelope {
  explicit Envelope(std::string& text) : content{.iov_base = text.data(), .iov_len = text.size()} {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;
  ~Envelope() = default;

  iovec content;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control{};
  msghdr message{.msg_iov = &content, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

Error problem(std::string_view text) { return Error{fmt::format("takeover_socket: {}", text)}; }

std::string last_error() { return std::generic_category().message(errno); }

net::Descriptor local_socket() { return net::Descriptor(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0)); }

std::string addresses_of(const config::Settings& settings, bool with_picker) {
  const auto own = fmt::format("listen {} and admin {}", to_string(settings.listen), to_string(settings.admin));
  return with_picker ? own + " and endpoint_picker " + to_string(settings.endpoint_picker.listen) : own;
}

// `call` is connect or bind.
bool call_at(decltype(::connect) call, const net::Descriptor& socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

bool is_trusted(const net::Descriptor& peer) {
  ucred who{};
  socklen_t size = sizeof who;
  return ::getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &who, &size) == 0 &&
         (who.uid == ::geteuid() || who.uid == 0);
}

}  // namespace

Result<Ports> Takeover::acquire_ports(const config::Settings& settings) {
  const std::string& path = settings.takeover_socket;
  if (path.empty()) return open_ports(settings);
  if (path.size() >= sizeof(sockaddr_un::sun_path)) return problem("the path is over 107 bytes; choose a shorter one");
  addresses_ = addresses_of(settings, settings.endpoint_picker.enabled());

  auto socket = local_socket();
  if (call_at(::connect, socket, path)) {
    predecessor_ = std::move(socket);
  } else if (errno != ENOENT && errno != ECONNREFUSED) {
    return problem(fmt::format("cannot connect to {}: {}", path, last_error()));
  }
  auto ports = predecessor_.is_open() ? receive_ports(settings) : open_ports(settings);
  if (!ports) return ports;
  if (!predecessor_.is_open()) {
    if (const auto listening = listen(path); !listening) return listening.error();
  }
  clients_ = net::Descriptor(::dup(ports->clients.descriptor.get()));
  admin_ = net::Descriptor(::dup(ports->admin.descriptor.get()));
  if (ports->picker) picker_ = net::Descriptor(::dup(ports->picker->descriptor.get()));
  return ports;
}

Result<Ports> Takeover::receive_ports(const config::Settings& settings) {
  if (!is_trusted(predecessor_)) return problem("another user's process listens there; choose another path");
  pollfd answer{.fd = predecessor_.get(), .events = POLLIN, .revents = 0};
  ::poll(&answer, 1, answer_timeout_ms);
  std::string addresses(1024, '\0');
  Envelope envelope(addresses);
  const auto size = ::recvmsg(predecessor_.get(), &envelope.message, 0);
  const cmsghdr* header = size > 0 ? CMSG_FIRSTHDR(&envelope.message) : nullptr;
  const std::size_t passed_bytes = header == nullptr ? 0 : header->cmsg_len - CMSG_LEN(0);
  if (passed_bytes > sizeof(Descriptors) || passed_bytes < without_client_port) {
    return problem("the process that listens there did not hand over its ports; see its log, and try again");
  }
  Descriptors passed{-1, -1, -1, -1};
  std::memcpy(passed.data(), CMSG_DATA(header), passed_bytes);
  listener_ = net::Descriptor(passed[0]);
  auto admin = adopt_listener(net::Descriptor(passed[1]));
  net::Descriptor client_port(passed[2]);
  net::Descriptor picker_port(passed[3]);
  addresses.resize(static_cast<std::size_t>(size));
  if (addresses != addresses_ && addresses != addresses_of(settings, /*with_picker=*/false)) {
    return problem(fmt::format("the gateway there has {}; give this one the same, or a path of its own", addresses));
  }
  auto clients = client_port.is_open() ? adopt_listener(std::move(client_port)) : net::listen(settings.listen);
  if (!clients) return clients.error();
  if (!admin) return admin.error();
  return with_picker_port({.clients = std::move(*clients), .admin = std::move(*admin)}, settings,
                          std::move(picker_port));
}

Result<> Takeover::listen(const std::string& path) {
  if (struct stat facts{}; ::lstat(path.c_str(), &facts) == 0) {
    if (!S_ISSOCK(facts.st_mode)) return problem(path + " exists and is not a socket; choose another path");
    ::unlink(path.c_str());  // nobody answered there
  }
  listener_ = local_socket();
  if (call_at(::bind, listener_, path) && ::chmod(path.c_str(), S_IRUSR | S_IWUSR) == 0 &&
      ::listen(listener_.get(), SOMAXCONN) == 0) {
    return {};
  }
  return problem(fmt::format("cannot listen on {}: {}; name a path in a folder of this user's", path, last_error()));
}

void Takeover::release_predecessor() {
  if (!predecessor_.is_open()) return;
  ::send(predecessor_.get(), "!", 1, MSG_NOSIGNAL);
  predecessor_ = net::Descriptor();
  telemetry::log_line(telemetry::Level::info, "took over the ports of the running gateway");
}

bool Takeover::has_successor(const std::function<void()>& before_handing_over) {
  if (listener_.is_open() && !successor_.is_open()) send_ports(before_handing_over);
  if (!successor_.is_open()) return false;
  char answer = 0;
  const auto size = ::recv(successor_.get(), &answer, 1, 0);
  if (size > 0) return true;
  if (size < 0 && errno == EAGAIN) return false;
  telemetry::log_line(telemetry::Level::warning, "a new gateway gave up taking over, so this one serves on");
  successor_ = net::Descriptor();
  return false;
}

void Takeover::send_ports(const std::function<void()>& before) {
  net::Descriptor peer(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK));
  if (!peer.is_open()) return;
  if (!is_trusted(peer)) {
    telemetry::log_line(telemetry::Level::warning, "refused a takeover by another user's process");
    return;
  }
  before();
  const Descriptors passed{listener_.get(), admin_.get(), clients_.get(), picker_.get()};
  const std::size_t passed_bytes = sizeof passed - (sizeof(int) * std::ranges::count(passed, -1));
  Envelope envelope(addresses_);
  envelope.message.msg_controllen = CMSG_SPACE(passed_bytes);
  const cmsghdr header{.cmsg_len = CMSG_LEN(passed_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(envelope.control.data(), &header, sizeof header);
  std::memcpy(&envelope.control.at(CMSG_LEN(0)), passed.data(), passed_bytes);
  if (::sendmsg(peer.get(), &envelope.message, MSG_NOSIGNAL) > 0) successor_ = std::move(peer);
}

}  // namespace warmroute::app
