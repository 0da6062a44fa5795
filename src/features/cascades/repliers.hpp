#pragma once

#include <string>
#include <utility>

#include "net/message_reader.hpp"
#include "net/replier.hpp"

// What stands in for the client in a cascade's two calls.
namespace warmroute::features {

// Keeps the small model's reply until it has been judged. Writes fail once it is too large, which ends the call.
class HeldReply final : public net::Replier {
 public:
  static constexpr std::size_t bytes_max = std::size_t{16} << 20U;

  HeldReply(net::Replier& client, net::ByteBudget* budget);

  [[nodiscard]] const net::Head& request() const override { return request_; }
  [[nodiscard]] std::string certificate_digest() const override { return client_.certificate_digest(); }
  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override;
  Task<net::Status> write(std::string_view piece) override;
  Task<net::Status> write_last(std::string_view piece) override;
  bool write_now(std::string_view piece) override;
  [[nodiscard]] bool reply_began() const override { return began_; }
  void on_hangup(std::function<void()> callback) override;

  [[nodiscard]] bool client_left() const { return client_left_; }
  [[nodiscard]] bool too_large() const { return too_large_; }
  [[nodiscard]] bool succeeded() const { return whole_ && status_ == 200; }
  [[nodiscard]] bool carries_events() const;
  [[nodiscard]] const std::string& fields() const { return fields_; }
  [[nodiscard]] std::string_view body() const { return body_.bytes.view(); }  // padded

 private:
  net::Replier& client_;
  net::Head request_;
  unsigned status_ = 0;
  std::string fields_;
  net::Body body_;
  bool began_ = false;
  bool whole_ = false;
  bool too_large_ = false;
  bool client_left_ = false;
};

// Passes the large model's reply on as it comes, with more fields.
class LabelledReply final : public net::Replier {
 public:
  LabelledReply(net::Replier& client, std::string fields) : client_(client), fields_(std::move(fields)) {}

  [[nodiscard]] const net::Head& request() const override { return client_.request(); }
  [[nodiscard]] std::string certificate_digest() const override { return client_.certificate_digest(); }
  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override {
    client_.begin_reply(status, reason, std::string(fields) + fields_, length);
  }
  Task<net::Status> write(std::string_view piece) override { return client_.write(piece); }
  Task<net::Status> write_last(std::string_view piece) override { return client_.write_last(piece); }
  bool write_now(std::string_view piece) override { return client_.write_now(piece); }
  [[nodiscard]] bool reply_began() const override { return client_.reply_began(); }
  void on_hangup(std::function<void()> callback) override { client_.on_hangup(std::move(callback)); }

 private:
  net::Replier& client_;
  std::string fields_;
};

}  // namespace warmroute::features
