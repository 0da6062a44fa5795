#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "apis/fields.hpp"
#include "request/request.hpp"

namespace warmroute::pipeline {

// Why no reply began, and what that says of the replica.
struct Miss {
  net::Fault fault;
  core::Outcome outcome;
  bool died = false;  // its connection closed under the request, and it takes no new one
};

// What takes one request's attempts to their replicas: our own connections, or Envoy.
class Upstream {
 public:
  virtual ~Upstream() = default;

  // With our own connections we can hold a reply back, call more than one model, and tell who has fallen silent.
  [[nodiscard]] virtual bool is_direct() const = 0;
  [[nodiscard]] virtual bool can_send_again() const { return true; }
  // The sorted keys of the pool's replicas that may be used, unless all may.
  [[nodiscard]] virtual std::optional<std::vector<Hash>> subset_of(const pool::Pool& /*pool*/) { return std::nullopt; }

  // Sends the request's attempt, and reads the head of its reply. It may fail the request itself.
  virtual Task<std::optional<Miss>> send(const apis::Forwarding& forwarding, Time deadline) = 0;
  // These four are as net::MessageReader's.
  [[nodiscard]] virtual const net::Head& head() const = 0;
  virtual Result<std::string_view, net::Fault> take_body() = 0;
  virtual Task<net::Status> receive(Time deadline) = 0;
  [[nodiscard]] virtual bool done() const = 0;

  // The client is about to get this reply, and not one of ours.
  virtual void note_relayed() {}
  virtual void note_broken(const wire::Problem& /*problem*/) {}
  // Whether there is something for `interrupt` to end.
  [[nodiscard]] virtual bool is_open() const = 0;
  virtual void interrupt() = 0;
  // After each attempt.
  virtual void close() {}
};

}  // namespace warmroute::pipeline
