#pragma once

#include "net/replier.hpp"

namespace warmroute::pipeline {

// For a derived request whose reply goes to nobody.
class NoClient final : public net::Replier {
 public:
  explicit NoClient(net::Head head) : head_(std::move(head)) {}
  [[nodiscard]] const net::Head& request() const override { return head_; }
  void begin_reply(unsigned, std::string_view, std::string_view, std::optional<std::uint64_t>) override {}
  Task<net::Status> write(std::string_view) override { co_return net::Fault::closed; }
  Task<net::Status> write_last(std::string_view) override { co_return net::Fault::closed; }
  bool write_now(std::string_view) override { return false; }
  [[nodiscard]] bool reply_began() const override { return false; }
  void on_hangup(std::function<void()>) override {}

 private:
  net::Head head_;
};

}  // namespace warmroute::pipeline
