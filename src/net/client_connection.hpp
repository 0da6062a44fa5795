#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "net/message_reader.hpp"
#include "net/tcp.hpp"
#include "net/witness.hpp"

namespace warmroute::net {

// Our connection to a server.
class ClientConnection {
 public:
  explicit ClientConnection(Stream stream) : stream_(std::move(stream)) {}
  ClientConnection(const ClientConnection&) = delete;
  ClientConnection& operator=(const ClientConnection&) = delete;
  ~ClientConnection() {
    if (witness_) witness_->retire();
  }

  // Where the next request's head is to be written, with its empty line.
  std::string& next_head() { return head_; }
  // Sends it, and reads the head of the final reply.
  Task<Status> exchange(std::span<const std::string_view> body, Time deadline);

  // The reply's head and body.
  MessageReader& reply() { return reader_; }

  // After a reply of status 101, which counts as final only for a head with upgrade_fields.
  Stream& stream() { return stream_; }

  // Ends whatever this connection waits for with Fault::interrupted.
  void interrupt() { stream_.socket().interrupt(); }

  // After a failed exchange: whether the server had given up this connection while it lay idle, so that sending again
  // on a new one is safe and nobody is to blame.
  [[nodiscard]] bool proved_stale() const { return stale_; }

 private:
  friend class Origin;

  Task<Status> send(Time deadline);
  [[nodiscard]] bool reusable();

  Stream stream_;
  MessageReader reader_{stream_};
  std::string head_;
  std::vector<std::string_view> unsent_;
  bool answered_ = false;  // the last exchange got its final status
  bool stale_ = false;
  bool sent_whole_ = false;
  Time idle_since_;
  std::shared_ptr<Witness> witness_;  // made on demand
};

struct OriginLimits {
  Duration connect_timeout = 2s;
  Duration idle_timeout = 4s;  // engines close idle connections at 5 s
};

// One server, and one loop's idle connections to it.
class Origin {
 public:
  using Connection = std::unique_ptr<ClientConnection>;

  // Without `tls`, an https:// server is verified by the system's CAs.
  explicit Origin(const Url& url, OriginLimits limits = {}, std::shared_ptr<TlsContext> tls = nullptr);

  // The request line and Host field, to which the caller adds its own fields and the empty line.
  void begin_head(std::string& head, std::string_view method, std::string_view target) const;

  void set_limits(OriginLimits limits) { limits_ = limits; }

  // The connection that was used last, or nullptr.
  Connection take_idle(Time now);
  Task<Result<Connection, Fault>> connect();
  // Keeps the connection if its reply was read to the end, and closes it otherwise.
  void give_back(Connection connection, Time now);
  void close_expired(Time now);
  // Of the idle connection that was used last. Null if there is none.
  std::shared_ptr<const Witness> witness();
  // Kept-alive connections that the server turned out to have closed.
  [[nodiscard]] std::uint64_t lost_connections() const { return lost_connections_; }

  struct Fetch {
    std::string_view method = "GET";
    std::string_view target;
    std::string_view fields;  // lines from append_field
    std::string_view body;
    Time deadline = never;
  };
  struct Reply {
    unsigned status = 0;
    std::string body;
  };

  // Makes a call and returns its connection with the reply's head read.
  Task<Result<Connection, Fault>> open(const Fetch& call);
  // Makes a call and reads the whole reply.
  Task<Result<Reply, Fault>> fetch(const Fetch& call, std::size_t body_bytes_max = std::size_t{8} << 20U);

 private:
  std::string base_path_;
  std::string host_;
  OriginLimits limits_;
  Dialer dialer_;
  std::shared_ptr<TlsContext> tls_;  // null for http://
  std::deque<Connection> idle_;      // oldest first
  std::uint64_t lost_connections_ = 0;
};

}  // namespace warmroute::net
