#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "fronts/envoy/grpc_server.hpp"
#include "net/fault.hpp"
#include "net/loop.hpp"

namespace warmroute::envoy {

// A gRPC call as one loop's coroutine sees it. It reads one message ahead, which is how it learns that the peer has
// left, and no further: awaiting a write is the back-pressure.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  Channel(Rpc& rpc, net::Loop& loop) : rpc_(rpc), loop_(loop) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // What it returns may be called on any thread, and outlive the channel.
  GrpcServer::Notify notifier();

  [[nodiscard]] const std::string& method() const { return rpc_.method(); }

  Task<Result<std::string, net::Fault>> read(Time deadline);
  Task<net::Status> write(std::string message, Time deadline);
  // Calls back once if the peer leaves or has a message to be read, at once if that is so. nullptr withdraws it.
  void on_message(std::function<void()> callback);

  // Fails reads from now on. Last words can still be written.
  void interrupt();
  // What the call ends with, when the channel does. Envoy lets a request go on unrouted after a clean end, so that is
  // not the default.
  void set_status(RpcStatus status) { status_ = std::move(status); }

 private:
  void take(RpcEvent event);
  void read_ahead();
  Task<bool> changed(Time deadline);

  Rpc& rpc_;
  net::Loop& loop_;
  net::Event change_;
  RpcStatus status_{RpcStatus::Code::aborted, "the request did not reach its end"};
  std::optional<std::string> incoming_;
  std::function<void()> on_message_;
  bool reading_ = false;
  bool writing_ = false;
  bool closed_ = false;     // the peer will say no more
  bool cancelled_ = false;  // nor hear any
  bool interrupted_ = false;
};

}  // namespace warmroute::envoy
