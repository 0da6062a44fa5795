#pragma once

#include <string>
#include <string_view>

#include "proxy/request.hpp"

// Where a request was sent, and why, tells whether its prompt is cached. A stranger must not learn that.
namespace warmroute::proxy {

// `reply` is the replica's, or null.
bool may_tell_routing(const Request& request, const net::Head* reply);

// Takes replicas' names out of the request's problem, if the client may be a stranger to them.
void hide_replica_from_stranger(Request& request);

// Both fronts pass the fields of such a reply through `without_own_fields`, whichever feature or gateway added them.
// SageMaker's 424 may wrap a refusal.
constexpr bool may_refuse_credentials(unsigned status) { return status == 401 || status == 403 || status == 424; }
std::string without_own_fields(std::string_view lines);

// A connection on the client port.
class DiscreetConnection final : public net::ServerConnection {
 public:
  using ServerConnection::ServerConnection;

  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override;
};

}  // namespace warmroute::proxy
