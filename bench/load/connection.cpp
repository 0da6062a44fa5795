#include "connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace warmroute::bench {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{512} * 1024;

template <typename Number>
Number checked(Number result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void enable(int descriptor, int level, int option) {
  const int on = 1;
  checked(setsockopt(descriptor, level, option, &on, sizeof on), "setsockopt");
}

int open_loopback(std::uint16_t port, int (*attach)(int, const sockaddr*, socklen_t), const char* call) {
  const int descriptor = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  enable(descriptor, SOL_SOCKET, SO_REUSEADDR);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  checked(attach(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address), call);
  return descriptor;
}

}  // namespace

Connection::Connection(int descriptor) : descriptor_(descriptor), buffer_(buffer_bytes) {
  enable(descriptor_, IPPROTO_TCP, TCP_NODELAY);
}

Connection::Connection(Connection&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      buffer_(std::move(other.buffer_)),
      unread_(std::move(other.unread_)),
      reads_(other.reads_) {}

Connection::~Connection() {
  if (descriptor_ >= 0) close(descriptor_);
}

Connection Connection::to(std::uint16_t port) { return Connection(open_loopback(port, connect, "connect")); }

Connection Connection::accept(int listener) {
  return Connection(checked(::accept(listener, nullptr, nullptr), "accept"));
}

void Connection::write(std::initializer_list<std::string_view> parts) const {
  std::vector<iovec> vectors;
  std::size_t total = 0;
  for (const std::string_view part : parts) {
    vectors.push_back({.iov_base = const_cast<char*>(part.data()), .iov_len = part.size()});
    total += part.size();
  }
  const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
  const auto sent = checked(sendmsg(descriptor_, &message, MSG_NOSIGNAL), "sendmsg");
  if (std::cmp_not_equal(sent, total)) throw std::runtime_error("a write was cut short");
}

std::string_view Connection::receive() {
  const auto size = checked(recv(descriptor_, buffer_.data(), buffer_.size(), 0), "recv");
  if (size == 0) throw std::runtime_error("the peer closed the connection");
  ++reads_;
  return {buffer_.data(), static_cast<std::size_t>(size)};
}

std::string Connection::read_through(std::string_view end) {
  std::size_t found = unread_.find(end);
  while (found == std::string::npos) {
    const std::size_t searched = unread_.size() - std::min(unread_.size(), end.size());
    unread_ += receive();
    found = unread_.find(end, searched);
  }
  std::string text = unread_.substr(0, found + end.size());
  unread_.erase(0, text.size());
  return text;
}

void Connection::skip(std::size_t bytes) {
  std::string_view piece = unread_;
  while (piece.size() < bytes) {
    bytes -= piece.size();
    piece = receive();
  }
  unread_ = std::string(piece.substr(bytes));
}

int listen_on(std::uint16_t port) {
  const int listener = open_loopback(port, bind, "bind");
  checked(listen(listener, SOMAXCONN), "listen");
  return listener;
}

std::string_view header(std::string_view head, std::string_view name) {
  const std::string start = "\r\n" + std::string(name) + ": ";
  const auto found = std::ranges::search(head, start, {}, [](unsigned char c) { return std::tolower(c); });
  const std::string_view rest(found.end(), head.end());
  return rest.substr(0, rest.find('\r'));
}

std::size_t number_header(std::string_view head, std::string_view name) {
  const std::string_view text = header(head, name);
  return text.empty() ? 0 : std::stoul(std::string(text));
}

}  // namespace warmroute::bench
