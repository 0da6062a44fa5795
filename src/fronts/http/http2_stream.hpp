#pragma once

#include "fronts/http/http2_session.hpp"
#include "pipeline/intake.hpp"

namespace warmroute::http {

// One request of an HTTP/2 connection. A write ends only once flow control has let it pass, which slows the replica.
// NOLINTNEXTLINE(misc-multiple-inheritance): both are interfaces, with defaults
class Http2Stream final : public net::Replier, public pipeline::Front {
 public:
  Http2Stream(Http2Session& session, std::int32_t id, const net::ServerLimits& limits)
      : session_(session), id_(id), limits_(limits), holder_(session.connection().source()) {}

  // From the library's callbacks.
  void add_field(std::string_view name, std::string_view value);
  void end_head();
  void add_data(std::string_view bytes);
  void end_body();
  void note_replied();
  void note_closed();

  // From the session.
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] bool has_whole_head() const { return head_bytes_ <= limits_.head_bytes_max; }
  void begin(Request& request) { request_ = &request; }
  void cut_off();
  // A reply that is not whole is reset, so that no client takes it for one.
  void end();

  [[nodiscard]] const net::Head& request() const override { return head_; }
  [[nodiscard]] std::string certificate_digest() const override { return session_.connection().certificate_digest(); }
  [[nodiscard]] std::string peer_address() const override { return session_.connection().peer_address(); }
  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override;
  Task<net::Status> write(std::string_view piece) override { return send(piece, false); }
  Task<net::Status> write_last(std::string_view piece) override { return send(piece, true); }
  bool write_now(std::string_view piece) override;
  [[nodiscard]] bool reply_began() const override { return reply_began_; }
  void on_hangup(std::function<void()> callback) override;

  Hash count_against(const config::Tenant* tenant) override;
  Task<Result<net::Body, net::Fault>> read_body(Hash holder) override;
  bool take_slot() override;

 private:
  void let_more_in();
  void submit(bool last);
  void submit_head(bool last);
  Task<net::Status> send(std::string_view piece, bool last);
  std::size_t take_output(std::span<char> room);
  void reset(std::uint32_t code);

  Http2Session& session_;
  const std::int32_t id_;
  const net::ServerLimits& limits_;
  Hash holder_;
  Request* request_ = nullptr;
  std::optional<net::ByteBudget::Claim> slot_;
  std::function<void()> on_hangup_;
  net::Event changed_;

  net::Head head_;
  std::string cookies_;
  std::size_t head_bytes_ = 0;
  net::Buffer body_;
  std::size_t uncounted_bytes_ = 0;  // the windows stay shut by so much
  std::size_t discarded_bytes_ = 0;
  bool has_whole_body_ = false;
  bool wants_body_ = true;

  std::string reply_head_;
  std::string comments_;     // from write_now, before the next
  std::string_view unsent_;  // of the write in progress
  bool has_reply_body_ = true;
  bool reply_began_ = false;
  bool is_ending_ = false;
  bool has_replied_ = false;
  bool is_closed_ = false;
};

}  // namespace warmroute::http
