#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "net/message_reader.hpp"
#include "net/replier.hpp"
#include "net/tcp.hpp"

namespace warmroute::net {

struct ServerLimits {
  std::size_t head_bytes_max = std::size_t{64} << 10U;
  Duration head_timeout = 10s;
  // Longer than the idle limits of common load balancers, so that they close first and never race with us.
  Duration idle_timeout = 620s;
  Duration write_patience = 5min;
  BodyLimits body;
};

// Our side of a client's connection: requests in, replies out.
class ServerConnection : public Replier {
 public:
  explicit ServerConnection(Descriptor descriptor);

  // Before the first request, whose time-out then covers the handshake.
  void accept_tls(const TlsContext& context) { stream_.accept_tls(context); }

  // The client's address, hashed. An IPv6 network counts as one.
  [[nodiscard]] Hash source() const { return source_; }

  // `limits` must outlive the exchange.
  Task<Status> read_head(const ServerLimits& limits);
  // Answers "Expect: 100-continue" itself. The memory counts against `holder`.
  Task<Result<Body, Fault>> read_body(Hash holder = 0);
  // In its place, before a refusal. If the body is small, skip_body() after the reply keeps the connection usable.
  void forgo_body();
  Task<> skip_body();
  [[nodiscard]] const Head& request() const override { return reader_.head(); }
  // After a failed read: whether there is a request to refuse, or the client merely went idle or away.
  [[nodiscard]] bool request_began() const { return reader_.began(); }

  [[nodiscard]] std::string certificate_digest() const override { return stream_.certificate_digest(); }

  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override;
  Task<Status> write(std::string_view piece) override {
    return stream_.write(frame(piece, false), limits_->write_patience);
  }
  Task<Status> write_last(std::string_view piece) override;
  bool write_now(std::string_view piece) override;
  [[nodiscard]] bool reply_began() const override { return head_sent_; }
  void on_hangup(std::function<void()> callback) override { stream_.socket().on_hangup(std::move(callback)); }

  [[nodiscard]] std::string peer_address() const override { return address_; }

  // For another protocol: after this reply of status 101, or after a head that was no HTTP/1.1.
  Task<Status> switch_to_websocket(std::string fields);
  Stream& stream() { return stream_; }
  Buffer& unread_input() { return reader_.unread_input(); }

  // True once a reply is complete, unless either side asked to close.
  [[nodiscard]] bool reusable() const { return keep_alive_ && reply_complete_; }
  Task<> close();

  // The next reply to begin says "Connection: close".
  void end_keep_alive() { winding_down_ = true; }
  // Fails the read_head of an idle connection, unless bytes have just come.
  void stop_waiting();
  // Fails every wait from now on.
  void interrupt() { stream_.socket().interrupt(); }

 private:
  enum class Framing : std::uint8_t { no_body, as_is, chunked };

  Pieces frame(std::string_view piece, bool last);

  Stream stream_;
  MessageReader reader_{stream_};
  Hash source_ = 0;
  std::string address_;
  const ServerLimits* limits_ = nullptr;
  std::string reply_head_;
  std::array<char, 18> chunk_header_{};
  Framing framing_ = Framing::as_is;
  bool head_sent_ = false;
  bool keep_alive_ = false;
  bool reply_complete_ = false;
  bool ends_by_closing_ = false;
  bool first_request_ = true;
  bool winding_down_ = false;
};

// The status with which to refuse a request that could not be read.
unsigned refusal_status(Fault fault);

// A plain server on the current loop. The handler answers each request through the connection.
using Handler = std::function<Task<>(ServerConnection& client, std::string_view body)>;
// Past `connections_max`, the connection that has gone longest without a whole request is closed.
Task<> serve(Listener listener, Handler handler, ServerLimits limits = {}, std::size_t connections_max = SIZE_MAX);

}  // namespace warmroute::net
