#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "net/socket.hpp"

namespace warmroute::net {

// Bytes to send in one system call.
using Pieces = std::array<std::string_view, 4>;

// A TCP connection's bytes.
class Stream {
 public:
  explicit Stream(Socket socket);

  Socket& socket() { return socket_; }

  // False when the last read emptied the socket, so that the next should wait first.
  [[nodiscard]] bool may_have_input() const { return may_have_input_; }
  Task<Status> wait_for_input(Time deadline) { return socket_.wait(Socket::Ready::to_read, deadline); }

  // Never waits, and gives 0 when nothing has arrived.
  Result<std::size_t, Fault> read_now(std::span<char> room);
  // Whether the peer closed in good order, as opposed to resetting the connection.
  [[nodiscard]] bool ended_cleanly() const { return ended_cleanly_; }

  // Never waits. Takes what was sent off the front of `pieces`, and tells whether that was all.
  Result<bool, Fault> write_now(Pieces& pieces);
  // Fails once the peer has taken nothing for `patience`.
  Task<Status> write(Pieces pieces, Duration patience);

  // Closing with input unread would reset the connection, and the peer might lose what we last sent.
  Task<> close_gently();

 private:
  Socket socket_;
  bool may_have_input_ = true;
  bool ended_cleanly_ = false;
};

}  // namespace warmroute::net
