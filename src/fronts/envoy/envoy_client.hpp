#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fronts/envoy/channel.hpp"
#include "fronts/envoy/messages.hpp"
#include "net/replier.hpp"
#include "net/server_connection.hpp"

namespace warmroute::envoy {

// Envoy in the place of a client's connection. A reply is the gateway's own, which Envoy sends as it is given, unless
// `relay` has said that it is the replica's.
class EnvoyClient final : public net::Replier {
 public:
  // A call whose messages are not the expected ones is set to end with an error that says so, and fails as this.
  static constexpr net::Fault out_of_order = net::Fault::ambiguous_framing;

  struct ReplyHead {
    net::Head head;
    std::string served_by;  // empty if Envoy does not say, as is the next
    std::string details;
  };

  EnvoyClient(Channel& channel, const net::ServerLimits& limits) : channel_(channel), limits_(limits) {}

  Task<net::Status> read_head();
  [[nodiscard]] bool is_full_duplex() const { return full_duplex_; }
  [[nodiscard]] const std::optional<std::vector<std::string>>& subset_hint() const { return subset_hint_; }
  Task<Result<net::Body, net::Fault>> read_body(Hash holder);
  // `head` is in HTTP/1.1.
  Task<net::Status> send_request(std::string_view head, std::span<const std::string_view> body,
                                 std::string_view destination);

  Task<Result<ReplyHead, net::Fault>> read_reply_head(Time deadline);
  Task<Result<std::string, net::Fault>> read_reply_piece(Time deadline);
  [[nodiscard]] bool has_read_reply() const { return reply_end_ != Ending::not_yet; }
  // `reply` must outlive the first write.
  void relay(const net::Head& reply) { relayed_ = &reply; }

  [[nodiscard]] const net::Head& request() const override { return request_; }
  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override;
  Task<net::Status> write(std::string_view piece) override { return write(piece, Ending::not_yet); }
  Task<net::Status> write_last(std::string_view piece) override;
  bool write_now(std::string_view /*piece*/) override { return false; }
  [[nodiscard]] bool reply_began() const override { return reply_began_; }
  // Before a request is routed, Envoy speaks again only to give up on it.
  void on_hangup(std::function<void()> callback) override { channel_.on_message(std::move(callback)); }

 private:
  // Which message has ended a body. Ours must end with the same.
  enum class Ending : std::uint8_t { not_yet, headers, chunk, trailers };

  Task<Result<pb::FromEnvoy, net::Fault>> receive(Time deadline);
  Task<net::Status> send(std::string message);
  Task<net::Status> send_body(Side side, std::string_view data, Ending ending);
  Task<net::Status> write(std::string_view piece, Ending ending);
  net::Fault expected(std::string_view part);

  Channel& channel_;
  const net::ServerLimits limits_;
  net::Head request_;
  bool full_duplex_ = true;
  std::optional<std::vector<std::string>> subset_hint_;
  Ending request_end_ = Ending::not_yet;
  Ending reply_end_ = Ending::not_yet;
  const net::Head* relayed_ = nullptr;
  unsigned status_ = 0;
  std::string fields_;
  bool reply_began_ = false;
};

}  // namespace warmroute::envoy
