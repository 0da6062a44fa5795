#pragma once

#include <optional>
#include <string>

#include "fronts/envoy/addresses.hpp"
#include "fronts/envoy/envoy_client.hpp"
#include "pipeline/upstream.hpp"

namespace warmroute::envoy {

// Where Envoy has left or broken the protocol there is nobody to tell, and this is the request's end.
void note_if_gone(Request& request, net::Fault fault);

// Tells Envoy where to send a request, and gets the reply from it. Envoy sends a request once.
class EnvoyUpstream final : public pipeline::Upstream {
 public:
  EnvoyUpstream(Request& request, EnvoyClient& envoy, Channel& channel, Addresses& addresses)
      : request_(request), envoy_(envoy), channel_(channel), addresses_(addresses) {}

  [[nodiscard]] bool is_direct() const override { return false; }
  [[nodiscard]] bool can_send_again() const override { return !has_sent_; }
  [[nodiscard]] std::optional<std::vector<Hash>> subset_of(const pool::Pool& pool) override;

  Task<std::optional<pipeline::Miss>> send(const apis::Forwarding& forwarding, Time deadline) override;
  [[nodiscard]] const net::Head& head() const override { return reply_.head; }
  Result<std::string_view, net::Fault> take_body() override;
  Task<net::Status> receive(Time deadline) override;
  [[nodiscard]] bool done() const override { return envoy_.has_read_reply() && !has_piece_; }

  void note_relayed() override { envoy_.relay(reply_.head); }
  // The call then ends with an error, so that even a client that ignores the error event sees no clean end.
  void note_broken(const wire::Problem& problem) override {
    channel_.set_status({RpcStatus::Code::aborted, problem.message});
  }
  [[nodiscard]] bool is_open() const override { return has_sent_; }
  void interrupt() override { channel_.interrupt(); }

 private:
  Task<std::optional<net::Fault>> find_destination();
  Task<net::Status> hand_over(const apis::Forwarding& forwarding);
  pipeline::Miss refuse(wire::Problem problem);
  std::optional<pipeline::Miss> judge_envoys_own_reply();
  [[nodiscard]] bool is_other_models() const;
  void follow_envoy();

  Request& request_;
  EnvoyClient& envoy_;
  Channel& channel_;
  Addresses& addresses_;
  std::string destination_;
  EnvoyClient::ReplyHead reply_;
  std::string piece_;
  bool has_piece_ = false;  // that is yet to be taken
  bool has_sent_ = false;
};

}  // namespace warmroute::envoy
