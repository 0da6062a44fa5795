#pragma once

#include "net/message_reader.hpp"
#include "request/worker.hpp"
#include "wire/websocket.hpp"

namespace warmroute::pipeline {

// One end of a WebSocket, message by message. One task reads, and any may write.
class Messages {
 public:
  enum class Peer : std::uint8_t { client, engine };

  struct Message {
    wire::Opcode opcode = wire::Opcode::continuation;
    net::Body payload;
  };

  // `input` is what has been read of the stream already. The memory counts against `holder`.
  Messages(Worker& worker, Peer peer, net::Stream& stream, net::Buffer& input, Hash holder)
      : worker_(worker), peer_(peer), stream_(stream), input_(input), holder_(holder) {}

  // A control frame may overtake a message that is not yet whole. It fails with the reason to give the other end.
  Task<Result<Message, wire::CloseCode>> read(Time deadline = never);
  // False if the peer has gone. Nothing is sent after a close.
  Task<bool> write(wire::Opcode opcode, std::string_view payload);
  Task<> close(wire::CloseCode code);
  void interrupt() { stream_.socket().interrupt(); }

 private:
  Task<std::optional<wire::CloseCode>> read_payload(wire::FrameHead head, net::Body& payload, Time deadline);

  Worker& worker_;
  const Peer peer_;
  net::Stream& stream_;
  net::Buffer& input_;
  const Hash holder_;
  Message unfinished_;
  bool is_writing_ = false;
  bool has_closed_ = false;
};

}  // namespace warmroute::pipeline
