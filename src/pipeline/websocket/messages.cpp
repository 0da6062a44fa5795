#include "pipeline/websocket/messages.hpp"

namespace warmroute::pipeline {

Task<Result<Messages::Message, wire::CloseCode>> Messages::read(Time deadline) {
  using wire::CloseCode;
  using wire::Opcode;
  for (;;) {
    const auto head = wire::read_frame_head(input_.view());
    if (!head) {
      const auto received = co_await stream_.receive(input_, deadline);
      if (!received) co_return CloseCode::failed;
      continue;
    }
    input_.consume(head->head_bytes);
    Message control;
    Message& message = head->is_control() ? control : unfinished_;
    const bool begins = message.opcode == Opcode::continuation;
    if (!head->is_valid || head->mask.has_value() != (peer_ == Peer::client) ||
        begins == (head->opcode == Opcode::continuation))
      co_return CloseCode::protocol_error;
    if (begins) {
      message.opcode = head->opcode;
      message.payload.claim = net::ByteBudget::Claim(&worker_.runtime().body_budget(), holder_);
    }
    const auto failure = co_await read_payload(*head, message.payload, deadline);
    if (failure) co_return *failure;
    if (head->is_last) co_return std::exchange(message, {});
  }
}

Task<std::optional<wire::CloseCode>> Messages::read_payload(wire::FrameHead head, net::Body& payload, Time deadline) {
  const net::BodyLimits limits = worker_.server_limits().body;
  const std::size_t start = payload.bytes.size();
  if (head.payload_bytes > limits.bytes_max - std::min(start, limits.bytes_max)) co_return wire::CloseCode::too_large;
  payload.bytes.prepare(1);  // so that even an empty one is padded
  net::Pace pace(limits.patience);
  for (std::size_t left = head.payload_bytes;;) {
    const std::string_view piece = input_.view().substr(0, left);
    payload.bytes.append(piece);
    input_.consume(piece.size());
    left -= piece.size();
    if (!payload.claim.grow_to(payload.bytes.size())) {
      const bool has_room = co_await net::wait_for_room(payload.claim);
      if (!has_room) co_return wire::CloseCode::overloaded;
    }
    if (left == 0) break;
    const auto received =
        co_await stream_.receive(input_, std::min(deadline, pace.at(payload.bytes.size()).deadline()));
    if (!received) co_return wire::CloseCode::failed;
  }
  if (head.mask) wire::toggle_mask({payload.bytes.data() + start, head.payload_bytes}, *head.mask);
  co_return std::nullopt;
}

Task<bool> Messages::write(wire::Opcode opcode, std::string_view payload) {
  while (is_writing_) co_await net::sleep_for(10ms);
  if (has_closed_) co_return true;
  has_closed_ = opcode == wire::Opcode::close;
  wire::FrameHead head{.opcode = opcode, .payload_bytes = payload.size()};
  std::string masked;
  if (peer_ == Peer::engine) {
    const auto mask = static_cast<std::uint32_t>(worker_.random());
    head.mask = mask;
    wire::toggle_mask(masked.assign(payload), mask);
    payload = masked;
  }
  const std::string start = wire::written(head);
  const net::Pieces frame{start, payload};
  is_writing_ = true;
  const auto sent = co_await stream_.write(frame, worker_.server_limits().write_patience);
  is_writing_ = false;
  co_return static_cast<bool>(sent);
}

Task<> Messages::close(wire::CloseCode code) {
  const std::string payload = wire::close_payload(code);
  co_await write(wire::Opcode::close, payload);
}

}  // namespace warmroute::pipeline
