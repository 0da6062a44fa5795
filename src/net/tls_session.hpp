#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "net/socket.hpp"
#include "net/tls_context.hpp"

struct ssl_st;

namespace warmroute::net {

// OpenSSL on a non-blocking socket that it does not own. No call waits: each says what to wait for.
class TlsSession {
 public:
  static constexpr std::size_t record_bytes_max = std::size_t{16} << 10U;

  // A client gives the host that it means to reach. A server gives none, and shakes hands in its first reads.
  TlsSession(const TlsContext& context, int descriptor, const std::string& host);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // As a server, before the handshake.
  void offer_http2();

  // False if it must wait for read_needs().
  Result<bool, Fault> shake_hands();

  // 0 if it must wait for read_needs().
  Result<std::size_t, Fault> read(std::span<char> room);
  // Takes in records that hold no data, such as session tickets, and tells whether there is data or an end.
  bool peek();
  // Whether a read would give something although the socket may be empty.
  [[nodiscard]] bool has_buffered_input() const;
  [[nodiscard]] bool ended() const { return read_fault_.has_value(); }
  [[nodiscard]] bool ended_cleanly() const;

  // 0 if it must wait for write_needs(). The next call must then start with the same bytes.
  Result<std::size_t, Fault> write(std::string_view bytes);
  // Sends close_notify, which tells the peer that nothing was cut off. False if it must wait until it can write.
  bool say_goodbye();

  // The SHA-256 of the peer's certificate, or empty if it showed none.
  [[nodiscard]] std::string certificate_digest() const;

  [[nodiscard]] Socket::Ready read_needs() const { return read_needs_; }
  [[nodiscard]] Socket::Ready write_needs() const { return write_needs_; }

 private:
  // After a call that did not succeed: why, or nothing if it must wait for `needs`.
  std::optional<Fault> diagnose(int result, Socket::Ready& needs);

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  int descriptor_;
  Socket::Ready read_needs_ = Socket::Ready::to_read;
  Socket::Ready write_needs_ = Socket::Ready::to_write;
  std::optional<Fault> read_fault_;
  bool broken_ = false;
};

}  // namespace warmroute::net
