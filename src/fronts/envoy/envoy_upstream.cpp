#include "fronts/envoy/envoy_upstream.hpp"

#include <algorithm>

#include "features/model_lists/model_lists.hpp"
#include "fronts/envoy/gaps.hpp"
#include "wire/sse.hpp"

namespace warmroute::envoy {

using core::Outcome;
using pipeline::Miss;

void note_if_gone(Request& request, net::Fault fault) {
  if (fault != net::Fault::closed && fault != EnvoyClient::out_of_order) return;
  request.note_client_left();
  if (fault == net::Fault::closed) return;
  request.report.record.end = telemetry::End::gateway;
  request.report.error_code = "unexpected_message";
}

std::optional<std::vector<Hash>> EnvoyUpstream::subset_of(const pool::Pool& pool) {
  const auto& hint = envoy_.subset_hint();
  return hint ? std::optional(addresses_.keys_at(pool, *hint)) : std::nullopt;
}

Task<std::optional<Miss>> EnvoyUpstream::send(const apis::Forwarding& forwarding, Time deadline) {
  if (auto refusal = refuse_to_tell_key(request_)) co_return refuse(std::move(*refusal));
  const auto fault = co_await find_destination();
  if (fault) co_return Miss{.fault = *fault, .outcome = Outcome::unreachable};
  if (request_.waits.are_ended()) co_return Miss{.fault = net::Fault::interrupted, .outcome = Outcome::cancelled};

  const auto sent = co_await hand_over(forwarding);
  Result<EnvoyClient::ReplyHead, net::Fault> reply = net::Fault::closed;
  if (sent) reply = co_await envoy_.read_reply_head(deadline);
  if (!reply) {
    note_if_gone(request_, reply.error());
    co_return Miss{.fault = reply.error(), .outcome = Outcome::broken};
  }
  reply_ = std::move(*reply);
  if (is_other_models()) {
    co_return refuse(
        {503, "destination_ignored",
         "Envoy sent the request to a replica of another model. Its cluster must use only the destination that the "
         "picker gives, with no fallback to other hosts."});
  }
  follow_envoy();
  if (request_.worker.runtime().recorder() == nullptr) request_.prompt.blocks = std::vector<Block>();
  co_return judge_envoys_own_reply();
}

// A replica whose name has no address, or that has another model by now, counts as one that cannot be reached.
Task<std::optional<net::Fault>> EnvoyUpstream::find_destination() {
  constexpr Duration look_up_poll = 5ms;
  const pool::Backend& backend = *request_.attempt.backend();
  auto address = addresses_.of(backend);
  for (const Time end = Clock::now() + request_.limits().connect_timeout; !address && Clock::now() < end;) {
    co_await net::sleep_for(look_up_poll);
    address = addresses_.of(backend);
  }
  if (!address || address->host.empty()) co_return net::Fault::unresolved;
  // Envoy does not say when it makes a new connection.
  if (features::may_have_changed(request_)) {
    const bool same = co_await features::still_serves(request_);
    if (!same) co_return net::Fault::refused;
  }
  destination_ = to_string(*address);
  co_return std::nullopt;
}

Task<net::Status> EnvoyUpstream::hand_over(const apis::Forwarding& forwarding) {
  has_sent_ = true;
  envoy_.on_hangup(nullptr);  // its next message is the reply
  const pool::Backend& backend = *request_.attempt.backend();
  std::string head;
  apis::write_upstream_head(head, request_.call->request(), forwarding, net::Origin(backend.url), backend);
  const auto body = prompt::pieces_of(request_.body.bytes(), request_.attempt.edits);
  const auto sent = co_await envoy_.send_request(head, body, destination_);
  if (request_.caller.tenant == nullptr) request_.body = {};  // a tenant's tells which salt to hide in an error
  co_return sent;
}

Miss EnvoyUpstream::refuse(wire::Problem problem) {
  request_.fail(std::move(problem));
  return {.fault = net::Fault::refused, .outcome = Outcome::cancelled};
}

// Where Envoy got no reply it makes one up, in plain text. The client gets ours, and the replica the blame.
std::optional<Miss> EnvoyUpstream::judge_envoys_own_reply() {
  const std::string_view details = reply_.details;
  if (details == "no_healthy_upstream") {
    return refuse({503, "destination_ignored",
                   "Envoy did not use the replica that was picked. Its ext_proc filter needs envoy.lb among its "
                   "receiving_namespaces, and its cluster must read the destination from there."});
  }
  if (!details.starts_with("upstream_reset_before_response_started")) return std::nullopt;
  if (wire::contains(details, "overflow")) {
    return refuse({503, "overloaded", "Envoy's circuit_breakers allow no more requests. Try again shortly."});
  }
  if (wire::contains(details, "connection_timeout"))
    return Miss{.fault = net::Fault::unreachable, .outcome = Outcome::unreachable};
  if (wire::contains(details, "connection_failure"))
    return Miss{.fault = net::Fault::refused, .outcome = Outcome::unreachable};
  return Miss{.fault = net::Fault::closed, .outcome = Outcome::broken};
}

// Whether Envoy has used a replica that is known to lack the model.
bool EnvoyUpstream::is_other_models() const {
  const runtime::Directory& directory = request_.snapshot->directory;
  const std::string& model = request_.prompt.model;
  const std::string& served = reply_.served_by;
  if (served.empty() || served == destination_ || !directory.lists(request_.lease().pool(), model)) return false;
  bool lists_others = false;
  for (const auto& pool : directory.pools()) {
    const auto keys = addresses_.keys_at(*pool, std::span(&served, 1));
    for (const runtime::ListedReplica& replica : directory.replicas_of(*pool)) {
      if (!std::ranges::binary_search(keys, replica.key)) continue;
      if (replica.lists(model)) return false;
      lists_others = lists_others || !replica.names.empty();
    }
  }
  return lists_others;
}

// Envoy may overrule us. The load and the prefix then belong to the replica that it chose, if that is the pool's.
void EnvoyUpstream::follow_envoy() {
  if (reply_.served_by.empty() || reply_.served_by == destination_) return;
  const auto pool = request_.lease().pool().shared_from_this();
  Fingerprint prompt = request_.prompt;
  prompt.subset = addresses_.keys_at(*pool, std::span(&reply_.served_by, 1));
  if (std::ranges::binary_search(prompt.subset, request_.attempt.backend()->key())) return;
  request_.attempt.lease.reset();
  if (prompt.subset.empty()) return;
  auto lease = pool::Lease::take(*pool, prompt, {.route = request_.call->route().name, .read_at = request_.started_at});
  if (lease && !lease->waiting()) request_.attempt.lease.emplace(std::move(*lease));
}

Result<std::string_view, net::Fault> EnvoyUpstream::take_body() {
  return std::exchange(has_piece_, false) ? std::string_view(piece_) : std::string_view();
}

Task<net::Status> EnvoyUpstream::receive(Time deadline) {
  auto piece = co_await envoy_.read_reply_piece(deadline);
  if (piece) {
    piece_ = std::move(*piece);
    has_piece_ = true;
    co_return net::Status();
  }
  if (request_.attempt.reply->has_said_all()) co_return piece.error();
  note_if_gone(request_, piece.error());
  co_return piece.error();
}

}  // namespace warmroute::envoy
