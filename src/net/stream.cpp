#include "net/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "net/buffer.hpp"
#include "net/loop.hpp"

namespace warmroute::net {
namespace {

constexpr std::size_t pieces_per_write_max = 32;
constexpr std::size_t received_bytes_min = std::size_t{64} << 10U;
constexpr Duration linger_time = 2s;
constexpr std::size_t discard_bytes = std::size_t{64} << 10U;

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

// Tells whether that was all.
bool remove_sent(std::span<std::string_view> pieces, std::size_t sent) {
  for (auto& piece : pieces) {
    const auto taken = std::min(sent, piece.size());
    piece.remove_prefix(taken);
    sent -= taken;
  }
  return std::ranges::all_of(pieces, [](std::string_view piece) { return piece.empty(); });
}

// In place of a wait for input that is already here, so that the loop's other connections still get their turn.
Task<Status> take_turn(const Socket& socket) {
  co_await sleep_for(Duration::zero());
  if (socket.interrupted()) co_return Fault::interrupted;
  co_return Status{};
}

}  // namespace

Stream::Stream(Socket socket) : socket_(std::move(socket)) {
  const int on = 1;
  ::setsockopt(socket_.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket_.descriptor(), IPPROTO_TCP, TCP_INQ, &on, sizeof on);
}

void Stream::accept_tls(const TlsContext& context) {
  tls_ = std::make_unique<TlsSession>(context, socket_.descriptor(), "");
  // Some clients send close_notify and keep the socket open until we answer it.
  socket_.hang_up_when([tls = tls_.get()] { return tls->peek() && tls->ended(); });
}

Task<Status> Stream::connect_tls(const TlsContext& context, const std::string& host, Time deadline) {
  tls_ = std::make_unique<TlsSession>(context, socket_.descriptor(), host);
  for (;;) {
    const auto done = tls_->shake_hands();
    if (!done) co_return done.error();
    if (*done) co_return Status{};
    const auto ready = co_await socket_.wait(tls_->read_needs(), deadline);
    if (!ready) co_return ready;
  }
}

Task<Status> Stream::wait_for_tls_input(Time deadline) {
  if (tls_->has_buffered_input()) return take_turn(socket_);
  return socket_.wait(tls_->read_needs(), deadline);
}

Result<std::size_t, Fault> Stream::read_tls(std::span<char> room) {
  const auto count = tls_->read(room);
  may_have_input_ = count && *count == room.size();
  if (!count) ended_cleanly_ = tls_->ended_cleanly();
  return count;
}

Result<std::size_t, Fault> Stream::read_now(std::span<char> room) {
  if (tls_) return read_tls(room);
  // TCP_INQ tells what is left, and counts the peer's close as a byte.
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  iovec vector{room.data(), room.size()};
  msghdr message{.msg_iov = &vector, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const auto count = ::recvmsg(socket_.descriptor(), &message, 0);
  int left = -1;
  if (const cmsghdr* note = count > 0 ? CMSG_FIRSTHDR(&message) : nullptr)
    std::memcpy(&left, CMSG_DATA(note), sizeof left);
  socket_.note_read(left == 0 || (count < 0 && errno == EAGAIN));
  may_have_input_ = std::cmp_equal(count, room.size());
  if (count > 0) return static_cast<std::size_t>(count);
  if (count < 0 && must_wait()) return std::size_t{0};
  ended_cleanly_ = count == 0;
  return Fault::closed;
}

Task<Status> Stream::receive(Buffer& input, Time deadline) {
  for (;;) {
    if (input.empty()) input.release();
    const auto ready = co_await wait_for_input(deadline);
    if (!ready) co_return ready;
    const auto count = read_now(input.prepare(received_bytes_min));
    if (!count) co_return count.error();
    input.commit(*count);
    if (*count > 0) co_return Status{};
  }
}

Result<bool, Fault> Stream::write_now(std::span<std::string_view> pieces) {
  if (tls_) return write_tls(pieces);
  std::array<iovec, pieces_per_write_max> vectors;
  msghdr message{.msg_iov = vectors.data()};
  for (const auto piece : pieces) {
    if (piece.empty() || message.msg_iovlen == vectors.size()) continue;
    vectors.at(message.msg_iovlen++) = {const_cast<char*>(piece.data()), piece.size()};
  }
  if (message.msg_iovlen == 0) return true;

  const auto count = ::sendmsg(socket_.descriptor(), &message, MSG_NOSIGNAL);
  if (count < 0 && must_wait()) return false;
  if (count < 0) return Fault::closed;
  return remove_sent(pieces, static_cast<std::size_t>(count));
}

// Pieces are gathered into one record. After a wait the same bytes are gathered again, as OpenSSL requires.
// Inlined, its buffer would enlarge the frame of plain writes too.
[[gnu::noinline]] Result<bool, Fault> Stream::write_tls(std::span<std::string_view> pieces) {
  std::array<char, TlsSession::record_bytes_max> record;
  for (std::size_t sent = 0; !remove_sent(pieces, sent);) {
    std::size_t size = 0;
    for (const auto piece : pieces) size += piece.copy(record.data() + size, record.size() - size);
    const auto count = tls_->write({record.data(), size});
    if (!count) return count.error();
    sent = *count;
    if (sent == 0) return false;
  }
  return true;
}

Task<Status> Stream::wait_to_write_or_read(Time deadline) {
  if (has_buffered_input()) return take_turn(socket_);
  const auto needs = write_needs();
  return socket_.wait(needs == Socket::Ready::to_write ? Socket::Ready::to_write_or_read : needs, deadline);
}

Task<Status> Stream::write(Pieces pieces, Duration patience) {
  for (;;) {
    const auto all = write_now(pieces);
    if (!all) co_return all.error();
    if (*all) co_return Status{};
    const auto ready = co_await socket_.wait(write_needs(), Clock::now() + patience);
    if (!ready) co_return ready;
  }
}

Task<> Stream::close_gently() {
  const Time deadline = Clock::now() + linger_time;
  while (tls_ && !tls_->say_goodbye()) {
    const auto ready = co_await socket_.wait(Socket::Ready::to_write, deadline);
    if (!ready) break;
  }
  socket_.hang_up_when(nullptr);
  tls_.reset();  // what is discarded needs no decrypting
  ::shutdown(socket_.descriptor(), SHUT_WR);
  while (Clock::now() < deadline) {
    const auto ready = co_await wait_for_input(deadline);
    Buffer discarded;
    if (!ready || !read_now(discarded.prepare(discard_bytes))) break;
  }
}

}  // namespace warmroute::net
