#include "fronts/envoy/channel.hpp"

namespace warmroute::envoy {

Channel::~Channel() {
  if (writing_) rpc_.cancel();  // the status would wait behind it
  rpc_.finish(status_);
}

GrpcServer::Notify Channel::notifier() {
  return [loop = &loop_, weak = weak_from_this()](RpcEvent event) {
    loop->post([weak, taken = std::move(event)]() mutable {
      if (const auto self = weak.lock()) self->take(std::move(taken));
    });
  };
}

void Channel::on_message(std::function<void()> callback) {
  on_message_ = std::move(callback);
  if (on_message_ && (closed_ || incoming_)) std::exchange(on_message_, nullptr)();
}

void Channel::take(RpcEvent event) {
  switch (event.kind) {
    case RpcEvent::Kind::read:
      reading_ = false;
      incoming_ = std::move(event.message);
      break;
    case RpcEvent::Kind::written: writing_ = false; break;
    case RpcEvent::Kind::ended: closed_ = true; break;
    case RpcEvent::Kind::cancelled: closed_ = cancelled_ = true; break;
  }
  change_.set();
  if (on_message_) on_message(std::exchange(on_message_, nullptr));
}

void Channel::interrupt() {
  interrupted_ = true;
  change_.set();
}

void Channel::read_ahead() {
  if (!incoming_ && !closed_ && !std::exchange(reading_, true)) rpc_.start_read();
}

Task<bool> Channel::changed(Time deadline) {
  change_.reset();
  return change_.wait(deadline);
}

Task<Result<std::string, net::Fault>> Channel::read(Time deadline) {
  read_ahead();
  while (!incoming_ && !closed_ && !interrupted_) {
    const bool in_time = co_await changed(deadline);
    if (!in_time) co_return net::Fault::timed_out;
  }
  if (interrupted_) co_return net::Fault::interrupted;
  if (!incoming_) co_return net::Fault::closed;
  std::string message = *std::exchange(incoming_, std::nullopt);
  read_ahead();
  co_return message;
}

Task<net::Status> Channel::write(std::string message, Time deadline) {
  if (std::exchange(writing_, true)) co_return net::Fault::closed;  // the last one never left
  rpc_.start_write(message);
  while (writing_) {
    if (cancelled_) co_return net::Fault::closed;
    const bool in_time = co_await changed(deadline);
    if (!in_time) co_return net::Fault::timed_out;
  }
  co_return net::Status();
}

}  // namespace warmroute::envoy
