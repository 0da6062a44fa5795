#include "net/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "net/buffer.hpp"

namespace warmroute::net {
namespace {

constexpr Duration linger_time = 2s;
constexpr std::size_t discard_bytes = std::size_t{64} << 10U;

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Stream::Stream(Socket socket) : socket_(std::move(socket)) {
  const int on = 1;
  ::setsockopt(socket_.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Result<std::size_t, Fault> Stream::read_now(std::span<char> room) {
  const auto count = ::recv(socket_.descriptor(), room.data(), room.size(), 0);
  may_have_input_ = std::cmp_equal(count, room.size());
  if (count > 0) return static_cast<std::size_t>(count);
  if (count < 0 && must_wait()) return std::size_t{0};
  ended_cleanly_ = count == 0;
  return Fault::closed;
}

Result<bool, Fault> Stream::write_now(Pieces& pieces) {
  std::array<iovec, std::tuple_size_v<Pieces>> vectors{};
  msghdr message{.msg_iov = vectors.data()};
  for (const auto piece : pieces) {
    if (!piece.empty()) vectors.at(message.msg_iovlen++) = {const_cast<char*>(piece.data()), piece.size()};
  }
  if (message.msg_iovlen == 0) return true;

  const auto count = ::sendmsg(socket_.descriptor(), &message, MSG_NOSIGNAL);
  if (count < 0 && must_wait()) return false;
  if (count < 0) return Fault::closed;
  auto sent = static_cast<std::size_t>(count);
  for (auto& piece : pieces) {
    const auto taken = std::min(sent, piece.size());
    piece.remove_prefix(taken);
    sent -= taken;
  }
  return std::ranges::all_of(pieces, &std::string_view::empty);
}

Task<Status> Stream::write(Pieces pieces, Duration patience) {
  for (;;) {
    const auto all = write_now(pieces);
    if (!all) co_return all.error();
    if (*all) co_return Status{};
    const auto ready = co_await socket_.wait(Socket::Ready::to_write, Clock::now() + patience);
    if (!ready) co_return ready;
  }
}

Task<> Stream::close_gently() {
  ::shutdown(socket_.descriptor(), SHUT_WR);
  const Time deadline = Clock::now() + linger_time;
  while (Clock::now() < deadline) {
    const auto ready = co_await wait_for_input(deadline);
    Buffer discarded;
    if (!ready || !read_now(discarded.prepare(discard_bytes))) break;
  }
}

}  // namespace warmroute::net
