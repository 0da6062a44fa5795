#include "fronts/envoy/envoy_client.hpp"

#include <fmt/core.h>

#include "features/access/access.hpp"

namespace warmroute::envoy {
namespace {

constexpr std::size_t chunk_bytes_max = 62'000;  // some proxies take no message over 64 KB
constexpr std::size_t reply_head_bytes_max = std::size_t{1} << 20U;

}  // namespace

// A message that cannot be parsed comes back with no part, and so is out of order wherever it arrives.
Task<Result<pb::FromEnvoy, net::Fault>> EnvoyClient::receive(Time deadline) {
  const auto bytes = co_await channel_.read(deadline);
  if (!bytes) co_return bytes.error();
  pb::FromEnvoy message;
  if (!message.ParseFromString(*bytes)) message.Clear();
  co_return message;
}

net::Fault EnvoyClient::expected(std::string_view part) {
  channel_.set_status({RpcStatus::Code::invalid_argument,
                       fmt::format("expected {}; the picker needs headers and trailers in mode SEND, and bodies in "
                                   "FULL_DUPLEX_STREAMED",
                                   part)});
  return out_of_order;
}

Task<net::Status> EnvoyClient::send(std::string message) {
  return channel_.write(std::move(message), Clock::now() + limits_.write_patience);
}

Task<net::Status> EnvoyClient::send_body(Side side, std::string_view data, Ending ending) {
  net::Status sent;
  for (bool more = ending == Ending::chunk || (ending != Ending::headers && !data.empty()); sent && more;) {
    const auto piece = data.substr(0, chunk_bytes_max);
    data.remove_prefix(piece.size());
    more = !data.empty();
    sent = co_await send(pass_chunk(side, piece, ending == Ending::chunk && !more));
  }
  if (sent && ending == Ending::trailers) sent = co_await send(pass_trailers(side));
  co_return sent;
}

Task<net::Status> EnvoyClient::read_head() {
  const auto first = co_await receive(Clock::now() + limits_.head_timeout);
  if (!first) co_return first.error();
  if (first->has_response_headers()) {
    channel_.set_status({});  // Envoy has refused the request by itself, and its answer should stand
    co_return net::Fault::closed;
  }
  if (!first->has_request_headers()) co_return expected("request_headers");
  auto head = head_of(first->request_headers(), limits_.head_bytes_max);
  if (!head) co_return head.error();
  request_ = std::move(*head);
  full_duplex_ = names_full_duplex(*first);
  subset_hint_ = subset_hint_of(*first);
  if (first->request_headers().end_of_stream()) request_end_ = Ending::headers;
  co_return net::Status();
}

Task<Result<net::Body, net::Fault>> EnvoyClient::read_body(Hash holder) {
  if (request_.content_length > limits_.body.bytes_max) co_return net::Fault::body_too_large;
  net::Body body{.claim = net::ByteBudget::Claim(limits_.body.budget, holder)};
  Time deadline;
  for (std::size_t progress_at_bytes = 0; request_end_ == Ending::not_yet;) {
    // A trickle is no progress, or it could hold its share of the budget for ever.
    if (const auto bytes = body.bytes.size(); bytes >= progress_at_bytes) {
      progress_at_bytes = bytes + (bytes / 1000) + 1;
      deadline = Clock::now() + limits_.body.patience;
    }
    const auto next = co_await receive(deadline);
    if (!next) co_return next.error();
    if (next->has_response_headers()) co_return net::Fault::closed;  // Envoy has given up, and answers by itself
    if (!next->has_request_body() && !next->has_request_trailers()) co_return expected("request_body");
    const pb::Chunk& chunk = next->request_body();
    const std::size_t bytes = body.bytes.size() + chunk.data().size();
    if (bytes > limits_.body.bytes_max) co_return net::Fault::body_too_large;
    if (!body.claim.grow_to(bytes)) co_return net::Fault::no_memory_for_body;
    if (!chunk.data().empty()) body.bytes.append(chunk.data());
    if (chunk.end_of_stream()) request_end_ = Ending::chunk;
    if (next->has_request_trailers()) request_end_ = Ending::trailers;
  }
  co_return body;
}

Task<net::Status> EnvoyClient::send_request(std::string_view head, std::span<const std::string_view> body,
                                            std::string_view destination) {
  auto sent = co_await send(route_request(request_, head, destination));
  for (const std::string_view& piece : body) {
    const Ending ending = &piece == &body.back() ? request_end_ : Ending::not_yet;
    if (sent) sent = co_await send_body(Side::request, piece, ending);
  }
  co_return sent;
}

Task<Result<EnvoyClient::ReplyHead, net::Fault>> EnvoyClient::read_reply_head(Time deadline) {
  const auto next = co_await receive(deadline);
  if (!next) co_return next.error();
  auto head = head_of(next->response_headers(), reply_head_bytes_max);
  if (!head || head->status == 0) co_return expected("response_headers with a :status");
  if (next->response_headers().end_of_stream()) reply_end_ = Ending::headers;
  ReplyHead reply{std::move(*head), std::string(served_by(*next)), std::string(reply_details_of(*next))};
  co_return reply;
}

Task<Result<std::string, net::Fault>> EnvoyClient::read_reply_piece(Time deadline) {
  auto next = co_await receive(deadline);
  if (!next) co_return next.error();
  if (!next->has_response_body() && !next->has_response_trailers()) co_return expected("response_body");
  if (next->response_body().end_of_stream()) reply_end_ = Ending::chunk;
  if (next->has_response_trailers()) reply_end_ = Ending::trailers;
  co_return next->response_body().data();
}

void EnvoyClient::begin_reply(unsigned status, std::string_view /*reason*/, std::string_view fields,
                              std::optional<std::uint64_t> length) {
  status_ = status;
  fields_ = fields;
  if (features::may_refuse_credentials(status)) fields_ = features::without_own_fields(fields);
  if (relayed_ != nullptr && length) net::append_field(fields_, "content-length", std::to_string(*length));
}

Task<net::Status> EnvoyClient::write(std::string_view piece, Ending ending) {
  if (!std::exchange(reply_began_, true)) {
    const auto sent = co_await send(pass_reply_head(*relayed_, fields_));
    if (!sent) co_return sent;
  }
  co_return co_await send_body(Side::reply, piece, ending);
}

Task<net::Status> EnvoyClient::write_last(std::string_view piece) {
  auto sending = relayed_ == nullptr ? send(immediate_reply(status_, fields_, piece)) : write(piece, reply_end_);
  const auto sent = co_await std::move(sending);
  if (sent) channel_.set_status({});
  co_return sent;
}

}  // namespace warmroute::envoy
