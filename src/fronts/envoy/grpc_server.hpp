#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/result.hpp"
#include "base/tls_settings.hpp"
#include "net/descriptor.hpp"

// gRPC behind plain types, which keeps its headers in one source.
namespace warmroute::envoy {

struct RpcStatus {
  // gRPC's own numbers.
  enum class Code : std::uint8_t { ok = 0, invalid_argument = 3, aborted = 10, unimplemented = 12 };

  Code code = Code::ok;
  std::string message{};
};

struct RpcEvent {
  enum class Kind : std::uint8_t { read, written, ended, cancelled };

  Kind kind = Kind::cancelled;
  std::string message{};
};

// One call. Any one thread may drive it, with at most one read and one write under way.
class Rpc {
 public:
  virtual ~Rpc() = default;

  [[nodiscard]] virtual const std::string& method() const = 0;
  // Ends in `read`, or in `ended` once the peer has no more to say.
  virtual void start_read() = 0;
  // Ends in `written` or `cancelled`.
  virtual void start_write(const std::string& message) = 0;
  virtual void cancel() = 0;
  // Exactly once. It gives the object back to gRPC.
  virtual void finish(const RpcStatus& status) = 0;
};

class GrpcServer {
 public:
  // Both run on gRPC's threads, and must not block.
  using Notify = std::function<void(RpcEvent)>;
  using Accept = std::function<Notify(Rpc&)>;

  static Result<std::unique_ptr<GrpcServer>> start(const TlsSettings& tls, Accept accept);

  // Cancels the calls that are open, and waits until each has been finished.
  virtual ~GrpcServer() = default;

  virtual void adopt(net::Descriptor connection) = 0;
  // Tells every peer to take its new calls elsewhere. Those that are open go on.
  virtual void go_away() = 0;
};

}  // namespace warmroute::envoy
