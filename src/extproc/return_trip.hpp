#pragma once

#include <optional>
#include <string_view>

#include "extproc/envoy_client.hpp"
#include "proxy/deadlines.hpp"
#include "proxy/reply_filter.hpp"

namespace warmroute::extproc {

// False unless Envoy has left or broken the protocol. Then there is nobody to tell, and this is the request's end.
bool settle_without_reply(proxy::Request& request, net::Fault fault);

// A reply's way from Envoy through us and back: what it says of its replica, and how long it may take. The request has
// no lease if Envoy has sent it to a replica that we do not know.
class ReturnTrip {
 public:
  // The wait for the first byte starts here.
  ReturnTrip(proxy::Request& request, EnvoyClient& envoy, Channel& channel);

  net::Task<std::optional<EnvoyClient::ReplyHead>> await_head();
  net::Task<> relay(const EnvoyClient::ReplyHead& reply, bool hides_usage);

 private:
  using Progress = proxy::Relay::Progress;

  bool replica_has_replied(std::string_view details);
  net::Task<> wrap_error(unsigned status);
  net::Task<> relay_body(proxy::Relay::Timing timing);
  void note_progress();
  void end_lease(core::Outcome outcome);
  wire::Problem interruption();
  net::Task<> break_off(wire::Problem problem);
  [[nodiscard]] std::string_view replica_name() const;

  proxy::Request& request_;
  EnvoyClient& envoy_;
  Channel& channel_;
  proxy::Deadlines deadlines_{request_};
  Progress progress_ = Progress::nothing;
  std::optional<proxy::ReplyFilter> filter_;
};

}  // namespace warmroute::extproc
