#pragma once

#include "pipeline/upstream.hpp"

namespace warmroute::pipeline {

// Sends over the worker's own HTTP/1.1 connections.
class HttpUpstream final : public Upstream {
 public:
  explicit HttpUpstream(Request& request) : request_(request) {}

  [[nodiscard]] bool is_direct() const override { return true; }
  Task<std::optional<Miss>> send(const apis::Forwarding& forwarding, Time deadline) override;
  [[nodiscard]] const net::Head& head() const override { return connection_->reply().head(); }
  Result<std::string_view, net::Fault> take_body() override { return connection_->reply().take_body(); }
  Task<net::Status> receive(Time deadline) override { return connection_->reply().receive(deadline); }
  [[nodiscard]] bool done() const override { return connection_->reply().done(); }
  [[nodiscard]] bool is_open() const override { return connection_ != nullptr; }
  void interrupt() override {
    if (connection_) connection_->interrupt();
  }
  void close() override;
  // While it is open.
  net::ClientConnection& connection() { return *connection_; }

 private:
  Task<std::optional<Miss>> connect(bool last_was_cut);

  Request& request_;
  std::shared_ptr<const pool::Backend> backend_;  // keeps the origin
  net::Origin* origin_ = nullptr;
  net::Origin::Connection connection_;
  bool has_resent_ = false;  // the free resend after a stale connection is spent
};

}  // namespace warmroute::pipeline
