#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "net/buffer.hpp"
#include "net/socket.hpp"
#include "net/tls_session.hpp"

namespace warmroute::net {

// Bytes to send in one system call.
using Pieces = std::array<std::string_view, 4>;

// A TCP connection's bytes, in the clear or through TLS.
class Stream {
 public:
  explicit Stream(Socket socket);

  Socket& socket() { return socket_; }

  // As a server. The handshake happens in the first reads, under their deadline.
  void accept_tls(const TlsContext& context);
  void offer_http2() {
    if (tls_) tls_->offer_http2();
  }
  Task<Status> connect_tls(const TlsContext& context, const std::string& host, Time deadline);

  [[nodiscard]] std::string certificate_digest() const { return tls_ ? tls_->certificate_digest() : std::string(); }

  // Whether a read would give data or an end. Under TLS, the socket alone cannot tell.
  [[nodiscard]] bool has_input() { return tls_ ? tls_->peek() : socket_.has_input(); }
  [[nodiscard]] bool has_buffered_input() const { return tls_ && tls_->has_buffered_input(); }
  // False when the last read emptied the socket, so that the next should wait first.
  [[nodiscard]] bool may_have_input() const { return may_have_input_; }
  Task<Status> wait_for_input(Time deadline) {
    return tls_ ? wait_for_tls_input(deadline) : socket_.wait(Socket::Ready::to_read, deadline);
  }

  // Never waits, and gives 0 when nothing has arrived.
  Result<std::size_t, Fault> read_now(std::span<char> room);
  // Appends what comes next. It gives the loop's other tasks a turn first, and holds no memory while it waits.
  Task<Status> receive(Buffer& input, Time deadline);
  // Whether the peer closed in good order, as opposed to resetting the connection.
  [[nodiscard]] bool ended_cleanly() const { return ended_cleanly_; }

  // Never waits. Takes what was sent off the front of `pieces`, and tells whether that was all.
  Result<bool, Fault> write_now(std::span<std::string_view> pieces);
  // After a write that did not send all.
  Task<Status> wait_to_write(Time deadline) { return socket_.wait(write_needs(), deadline); }
  Task<Status> wait_to_write_or_read(Time deadline);
  // Fails once the peer has taken nothing for `patience`.
  Task<Status> write(Pieces pieces, Duration patience);

  // Closing with input unread would reset the connection, and the peer might lose what we last sent.
  Task<> close_gently();
  // For a close with nothing unsent: tells a TLS peer, if that needs no wait.
  void say_goodbye() {
    if (tls_) tls_->say_goodbye();
  }

 private:
  Task<Status> wait_for_tls_input(Time deadline);
  Result<std::size_t, Fault> read_tls(std::span<char> room);
  Result<bool, Fault> write_tls(std::span<std::string_view> pieces);
  [[nodiscard]] Socket::Ready write_needs() const { return tls_ ? tls_->write_needs() : Socket::Ready::to_write; }

  Socket socket_;
  std::unique_ptr<TlsSession> tls_;  // null in the clear; ends before the socket
  bool may_have_input_ = true;
  bool ended_cleanly_ = false;
};

}  // namespace warmroute::net
