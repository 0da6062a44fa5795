#pragma once

#include <deque>

#include "pipeline/websocket/messages.hpp"
#include "pipeline/websocket/turn.hpp"

namespace warmroute::pipeline {

// Carries an open WebSocket's messages both ways. Neither end is read while the other has yet to take the last one.
class Tunnel final : public Watched {
 public:
  // `asked_model` is the client's name for the request's model, which may be an alias.
  Tunnel(Request& request, Messages& client, Messages& engine, std::string asked_model)
      : request_(request), client_(client), engine_(engine), asked_model_(std::move(asked_model)) {}

  // `first` has been read from the client already.
  Task<> run(std::optional<Messages::Message> first);
  // Closes a session that is idle while its replica or the gateway is drained.
  void look(Time now) override;

 private:
  Task<> carry_from_client(std::optional<Messages::Message> first);
  Task<bool> send_to_engine(Messages::Message message);
  Task<Result<std::string, wire::Problem>> screened(Body message);
  Task<> carry_from_engine();
  void leave(wire::CloseCode code);
  [[nodiscard]] bool has_turns() const;
  bool is_still_admitted();

  Request& request_;
  Messages& client_;
  Messages& engine_;
  const std::string asked_model_;
  std::deque<std::unique_ptr<SocketTurn>> turns_;  // an engine answers them in order
  std::optional<wire::CloseCode> leaves_with_;
  net::Event engine_has_ended_;
  Time last_message_at_ = Clock::now();
  Time last_frame_at_ = Clock::now();
  Time ends_at_ = never;
  bool is_screening_ = false;  // perhaps on another thread, which reads the request
};

// As the OpenAI SDKs read it on either kind of session.
std::string socket_error(const wire::Problem& problem);

}  // namespace warmroute::pipeline
